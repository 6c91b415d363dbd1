"""`par-export` on the default checkpoint, in every precision and with engines."""

import numpy as np
import pytest

from par_export.cli import main as par_export
from par_runtime import Model, Recognizer
from par_runtime.bundle import Bundle
from par_runtime.core import compute_iou
from par_runtime.engines import tensorrt_plans
from support.commands import invoke_command
from support.media import write_video
from support.paths import CHECKPOINT, ROOT

CALIBRATION_STRIDE = 12
GPU_GRAPHS = [
    ("backbone", (480, 352), "fp16"),
    ("backbone", (480, 352), "int8"),
    *((name, None, "fp16") for name in ("pose", "mesh", "graph", "dann")),
]


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory, demo):
    directory = tmp_path_factory.mktemp("export")
    images = [frame.image for frame in demo[::CALIBRATION_STRIDE]]
    video = write_video(directory / "calibration.mp4", images)
    options = ["--size", "768x576", "--precision", "int8", "--calibrate", video]
    result = invoke_command(par_export, CHECKPOINT, "-o", directory / "bundle", *options)
    assert result.exit_code == 0, result.output
    return directory / "bundle"


def detect_boxes(model, image):
    return np.array([person.box for person in Recognizer(model)(image).people])


def test_a_new_export_matches_the_default_bundle(bundle_directory, demo):
    actual_scene = Recognizer(Model(bundle_directory, precision="float"))(demo[100].image)
    expected_scene = Recognizer(Model(precision="float"))(demo[100].image)
    for actual, expected in zip(actual_scene.people, expected_scene.people, strict=True):
        assert actual.box == pytest.approx(expected.box, abs=1)
        assert actual.actions == pytest.approx(expected.actions, abs=0.02)


def test_int8_detects_the_people_in_its_calibration_video(bundle_directory, demo):
    assert Bundle(bundle_directory).get_quantization_errors("backbone").keys() == {"int8", "uint8"}
    quantized_model = Model(bundle_directory, "cpu", precision="int8")
    float_model = Model(bundle_directory, "cpu", precision="float")
    actual = detect_boxes(quantized_model, demo[101].image)
    expected = detect_boxes(float_model, demo[101].image)
    assert "uint8" in quantized_model.engines["backbone"]
    assert compute_iou(actual, expected).max(0).min() > 0.85


@pytest.mark.parametrize("target", [tensorrt_plans.TURING, tensorrt_plans.AMPERE_AND_LATER])
@pytest.mark.parametrize(("name", "size", "precision"), GPU_GRAPHS)
def test_engines_are_saved_under_the_names_that_the_runtime_loads(
    rtx, bundle_directory, name, size, precision, target
):
    graph = Bundle(bundle_directory).load_graph(name, precision, size)
    plan_name = tensorrt_plans.get_plan_name(graph, target)
    (plan,) = tensorrt_plans.read_saved_plans(bundle_directory, plan_name)
    assert precision in plan_name
    assert b"trt" in plan[:4]
    assert len(plan) > 100_000


def test_the_graphs_contain_no_local_paths(bundle_directory):
    for path in bundle_directory.glob("*.onnx"):
        assert b"site-packages" not in path.read_bytes()
        assert str(ROOT).encode() not in path.read_bytes()
