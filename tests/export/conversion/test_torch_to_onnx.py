import onnx
import pytest

from par_runtime.engines import create_unoptimized_session
from support.paths import ROOT


def test_folding_the_batch_normalizations_preserves_the_outputs(exported_backbone):
    serialized, case = exported_backbone
    assert b"BatchNormalization" not in serialized
    (actual,) = create_unoptimized_session(serialized).run(["appearance"], case.inputs)
    assert actual == pytest.approx(case.expected["appearance"], abs=1e-4)


def test_the_image_size_and_the_person_count_are_named_axes(exported_backbone):
    graph = onnx.load_from_string(exported_backbone.onnx).graph
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.output)
    }
    assert shapes["image"] == ["height", "width", 3]
    assert shapes["given"] == shapes["boxes"] == ["people", 4]


def test_an_exported_graph_contains_no_exporter_metadata(exported_backbone):
    for text in ("site-packages", str(ROOT), "pkg."):
        assert text.encode() not in exported_backbone.onnx
