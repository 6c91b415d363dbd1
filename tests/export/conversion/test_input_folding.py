import onnx
import pytest

from par_export.conversion import fold_input_scaling
from par_runtime.engines import create_unoptimized_session


def count_nodes(serialized):
    return len(onnx.load_from_string(serialized).graph.node)


def test_folding_removes_two_nodes_and_preserves_the_outputs(exported_backbone):
    original, case = exported_backbone
    folded = fold_input_scaling(original)
    assert count_nodes(folded) == count_nodes(original) - 2
    (actual,) = create_unoptimized_session(folded).run(["appearance"], case.inputs)
    (expected,) = create_unoptimized_session(original).run(["appearance"], case.inputs)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_a_folded_graph_is_returned_unchanged(exported_backbone):
    folded = fold_input_scaling(exported_backbone.onnx)
    assert fold_input_scaling(folded) == folded
