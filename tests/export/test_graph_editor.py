import numpy as np
import onnx
import pytest

from par_export.graph_editor import GraphEditor
from par_runtime.engines import create_unoptimized_session

INPUTS = {"x": np.array([-1, 2], np.float32)}
NEGATED_RELU = """
    <ir_version: 10, opset_import: ["" : 18]>
    negated_relu (float[2] x) => (float[2] y) {
        rectified = Relu(x)
        y = Neg(rectified)
    }
"""


@pytest.fixture
def editor():
    return GraphEditor.from_bytes(onnx.parser.parse_model(NEGATED_RELU).SerializeToString())


def test_inserted_nodes_are_sorted_and_unused_nodes_are_removed(editor):
    rectified = editor.graph[0].outputs[0]
    editor.insert_after(rectified, lambda value: editor.add_node("Add", value, np.ones(2, "f")))
    editor.add_node("Mul", rectified, np.zeros(2, "f"))
    serialized = editor.serialize()
    graph = onnx.load_from_string(serialized).graph
    assert [node.op_type for node in graph.node] == ["Relu", "Add", "Neg"]
    assert len(graph.initializer) == 1
    assert create_unoptimized_session(serialized).run(["y"], INPUTS)[0].tolist() == [-1, -3]


def test_a_runner_returns_intermediate_values_without_changing_the_graph(editor):
    rectified = editor.graph[0].outputs[0]
    original = editor.serialize()
    results = editor.create_runner([rectified])(INPUTS)
    assert results[rectified].tolist() == [0, 2]
    assert results[editor.graph.outputs[0]].tolist() == [0, -2]
    assert editor.serialize() == original


def test_new_constants_do_not_replace_those_of_an_earlier_edit(load_backbone):
    editor = GraphEditor.from_bytes(load_backbone("int8").onnx)
    original_count = len(editor.graph.initializers)
    for _ in range(original_count):
        editor.add_constant(np.zeros(1))
    assert len(editor.graph.initializers) == 2 * original_count
