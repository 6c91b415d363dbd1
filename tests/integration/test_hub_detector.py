"""Hugging Face detectors in a bundle: the pretrained DETR, and tiny random RT-DETR and D-FINE."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from par_export.bundle_files import ExportedGraph
from par_export.cli import main as par_export
from par_export.conversion import convert_to_fp16
from par_export.conversion.hub_detector import HubDetector, _find_person_classes
from par_export.verification import load_reference_image, verify_cases
from par_runtime import BundleError, InputError, Model, Recognizer
from par_runtime.bundle import Bundle
from par_runtime.core import compute_iou
from par_runtime.engines import tensorrt_plans
from support.commands import invoke_command
from support.paths import CHECKPOINT, ROOT

DETR = "facebook/detr-resnet-50"
TINY_NETWORK_ARCHIVE = ROOT / "tests" / "formats" / "7.tar.xz"
TINY_INPUT_SIZE = (160, 160)
TINY_MODEL_OPTIONS = {
    **dict.fromkeys(("d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 32),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads", "decoder_layers"), 2),
    "encoder_in_channels": [16, 24, 32],
    "decoder_in_channels": [32] * 3,
    "num_queries": 20,
    "id2label": {0: "car", 1: "Person"},
}
TINY_TRUNK_OPTIONS = {"hidden_sizes": [8, 16, 24, 32], "out_indices": [2, 3, 4]}


def create_rt_detr_config():
    trunk = transformers.RTDetrResNetConfig(
        embedding_size=8, depths=[1] * 4, layer_type="basic", **TINY_TRUNK_OPTIONS
    )
    return transformers.RTDetrConfig(backbone_config=trunk, **TINY_MODEL_OPTIONS)


def create_d_fine_config():
    trunk = transformers.HGNetV2Config(
        stem_channels=[3, 8, 8],
        stage_in_channels=[8, 8, 16, 24],
        stage_mid_channels=[8] * 4,
        stage_out_channels=TINY_TRUNK_OPTIONS["hidden_sizes"],
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        **TINY_TRUNK_OPTIONS,
    )
    return transformers.DFineConfig(backbone_config=trunk, **TINY_MODEL_OPTIONS)


@torch.no_grad()
def save_random_model(config, directory):
    """The weights are scaled so that the outputs depend on the image and some scores are high."""
    torch.manual_seed(0)
    model = AutoModelForObjectDetection.from_config(config)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.Linear) and "class_embed" in name:
            layer.bias.fill_(0.5)
    model.save_pretrained(directory)
    width, height = TINY_INPUT_SIZE
    processor = transformers.RTDetrImageProcessor(size={"height": height, "width": width})
    processor.save_pretrained(directory)


@pytest.fixture(
    scope="module", params=[create_rt_detr_config, create_d_fine_config], ids=["rt-detr", "d-fine"]
)
def tiny_model_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hub")
    save_random_model(request.param(), directory)
    return str(directory)


def test_scores_and_boxes_match_transformers(tiny_model_directory):
    detector = HubDetector(tiny_model_directory)
    assert detector.settings.size == TINY_INPUT_SIZE
    assert detector.threshold == 0.5
    image = load_reference_image()[:160, 100:260].copy()
    actual = detector.run({"image": image})
    processor = AutoImageProcessor.from_pretrained(tiny_model_directory)
    with torch.no_grad():
        outputs = detector.model(**processor(image[..., ::-1].copy(), return_tensors="pt"))
    expected = processor.post_process_object_detection(outputs, 0.3, [(1, 1)])[0]
    is_person = expected["labels"] == 1
    top_indices = np.argsort(-actual["scores"])[: is_person.sum()]
    assert len(top_indices) > 1
    for name in ("scores", "boxes"):
        expected_values = expected[name][is_person].numpy()
        assert actual[name][top_indices] == pytest.approx(expected_values, abs=1e-4)


def test_a_tiny_model_matches_in_onnx_and_builds_in_both_precisions(tiny_model_directory, rtx):
    detector = HubDetector(tiny_model_directory)
    case = detector.create_case(load_reference_image())
    assert case.expected["scores"].max() > 0.5
    fp32_onnx = detector.export_onnx(case)
    onnx_by_precision = {"fp32": fp32_onnx, "fp16": convert_to_fp16(fp32_onnx)}
    exported = ExportedGraph("detector", detector.signature, onnx_by_precision)
    fp32_graph = exported.select_precision("fp32", TINY_INPUT_SIZE)
    fp16_graph = exported.select_precision("fp16", TINY_INPUT_SIZE)
    assert verify_cases(fp32_graph, [case]) < 1e-3
    for graph in (fp32_graph, fp16_graph):
        assert b"trt" in tensorrt_plans.build_plan(graph, tensorrt_plans.AMPERE_AND_LATER)[:4]
    flipped_case = case._replace(inputs={"image": case.inputs["image"][::-1].copy()})
    with pytest.raises(BundleError, match="differs from PyTorch"):
        verify_cases(fp32_graph, [flipped_case])


def test_the_person_class_is_selected_by_label(tiny_model_directory):
    assert HubDetector(tiny_model_directory, person_labels=["CAR"]).person_classes == [0]
    with pytest.raises(InputError, match="it has car, Person"):
        HubDetector(tiny_model_directory, person_labels=["worker"])


def test_labels_match_across_unicode_compositions_and_each_must_exist():
    labels_by_index = {0: "car", 1: "Pi\u00e9ton", 2: "pie\u0301ton"}
    assert _find_person_classes("model", labels_by_index, ["PI\u00c9TON"]) == [1, 2]
    with pytest.raises(InputError, match="--detector-label must name"):
        _find_person_classes("model", labels_by_index, ["pi\u00e9ton", "worker"])


def test_a_directory_without_a_detector_is_rejected_and_nothing_is_written(tmp_path):
    result = invoke_command(par_export, CHECKPOINT, "-o", tmp_path / "out", "--detector", tmp_path)
    assert result.exit_code == 1
    assert "cannot load it as an object detector" in result.output
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def detr_bundle_directory(tmp_path_factory):
    try:
        AutoImageProcessor.from_pretrained(DETR)
    except OSError:
        pytest.skip(f"needs {DETR} from Hugging Face")
    network_directory = tmp_path_factory.mktemp("network")
    shutil.unpack_archive(TINY_NETWORK_ARCHIVE, network_directory, filter="data")
    checkpoint = network_directory / "checkpoint.safetensors"
    directory = tmp_path_factory.mktemp("detr") / "bundle"
    options = ["--detector", DETR, "--detector-size", "576x384", "--precision", "fp16"]
    result = invoke_command(par_export, checkpoint, "-o", directory, "--no-engines", *options)
    assert result.exit_code == 0, result.output
    return directory


def test_detr_detects_the_people_that_the_default_detector_does(detr_bundle_directory, model, demo):
    with Model(detr_bundle_directory, engine="cpu") as detr_model:
        recognizer = Recognizer(detr_model)
        *_, scene = [recognizer(frame.image, frame.time) for frame in demo[90:101:5]]
        assert "detector" in detr_model.engines
        assert recognizer(np.zeros_like(demo[0].image), 99).people == []
    actual = np.array([person.box for person in scene.people])
    expected = np.array([person.box for person in Recognizer(model)(demo[100].image).people])
    assert (compute_iou(expected, actual).max(1) > 0.5).sum() >= 6
    assert all(person.score > 0.9 and person.actions for person in scene.people)
    assert scene.groups


def test_detr_builds_into_an_engine(detr_bundle_directory, rtx):
    graph = Bundle(detr_bundle_directory).load_graph("detector", "fp16", (576, 384))
    assert graph.precision == "fp16"
    assert len(tensorrt_plans.build_plan(graph, tensorrt_plans.AMPERE_AND_LATER)) > 50e6
