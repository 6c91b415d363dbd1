"""A CPU back end that computes an fp16 graph as a GPU does, rounding every result to fp16.

ONNX Runtime's CPU provider keeps intermediate results in fp32, which hides both overflow and loss
of precision. Here the graph is converted to fp32, with a pair of casts after each fp16 node.
"""

from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from par_export.graph_editor import GraphEditor
from par_runtime.bundle import OnnxGraph
from par_runtime.core import Arrays, BundleError
from par_runtime.engines import EngineInputs

MAX_FP16 = float(np.finfo(np.float16).max)


def _convert_to_fp32(editor: GraphEditor) -> list[ir.Node]:
    """Convert the graph's fp16 initializers and casts. Return the nodes that had fp16 results."""
    ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(editor.model)
    for value in editor.graph.initializers.values():
        if value.const_value is not None and value.const_value.dtype == ir.DataType.FLOAT16:
            value.const_value = ir.tensor(value.const_value.numpy().astype(np.float32))
    fp16_nodes = [node for node in editor.graph if node.outputs[0].dtype == ir.DataType.FLOAT16]
    for node in fp16_nodes:
        if node.op_type == "Cast":
            node.attributes.add(ir.AttrInt64("to", ir.DataType.FLOAT))
    return fp16_nodes


def _add_fp16_rounding(editor: GraphEditor, value: ir.Value) -> ir.Value:
    fp16_value = editor.add_node("Cast", value, to=ir.DataType.FLOAT16)
    return editor.add_node("Cast", fp16_value, to=ir.DataType.FLOAT)


class Fp16EmulationBackend:
    """`max_magnitude` is the largest absolute fp16 value in any run so far."""

    name = "fp16 emulation"
    device = "cpu"
    fixed_shapes = False

    def __init__(self, graph: OnnxGraph) -> None:
        editor = GraphEditor.from_bytes(graph.onnx)
        self._nodes_by_magnitude: dict[ir.Value, ir.Node] = {}
        for node in _convert_to_fp32(editor):
            result = node.outputs[0]
            editor.insert_after(result, partial(_add_fp16_rounding, editor))
            magnitude = editor.add_node("ReduceMax", editor.add_node("Abs", result), keepdims=0)
            self._nodes_by_magnitude[magnitude] = node
        self._run_graph = editor.create_runner(self._nodes_by_magnitude)
        self._outputs = {str(value.name): value for value in editor.graph.outputs}
        self._graph_name = graph.name
        self.max_magnitude = 0.0

    def run(self, inputs: EngineInputs, person_count: int = 0) -> Arrays:
        """Return the graph's outputs, or raise `BundleError` if any result overflows fp16."""
        results = self._run_graph(dict(inputs))
        for value, node in self._nodes_by_magnitude.items():
            magnitude = float(results[value])
            if not magnitude <= MAX_FP16:  # This includes NaN.
                raise BundleError(
                    f"{self._graph_name} overflows fp16: {magnitude:.3g} "
                    f"after {node.op_type} ({node.outputs[0].name})"
                )
            self.max_magnitude = max(self.max_magnitude, magnitude)
        return {name: results[value] for name, value in self._outputs.items()}

    def close(self) -> None:
        del self._run_graph
