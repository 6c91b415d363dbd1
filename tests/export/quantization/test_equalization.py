import numpy as np
import pytest

from par_export.graph_editor import GraphEditor, get_constant_input
from par_export.quantization.equalization import equalize_channels
from par_export.quantization.node_selection import select_quantized_nodes
from par_runtime.bundle import Bundle, load_reference_cases


def test_equalization_changes_the_weights_but_not_the_outputs(load_backbone):
    graph = load_backbone("fp32", (256, 256))
    inputs = load_reference_cases(Bundle(), graph)[-1].inputs
    editor = GraphEditor.from_bytes(graph.onnx)
    nodes = select_quantized_nodes(editor.graph)
    original_weight = get_constant_input(nodes[0], 1)
    expected = editor.create_runner([])(inputs)
    equalize_channels(editor, nodes, [inputs])
    actual = editor.create_runner([])(inputs)
    assert not np.allclose(get_constant_input(nodes[0], 1), original_weight)
    for output in editor.graph.outputs:
        assert actual[output] == pytest.approx(expected[output], abs=1e-3)
