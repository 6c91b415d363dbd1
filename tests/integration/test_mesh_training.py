"""`par-train`'s mesh stage, and the activity stage of `mesh-gar`."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from par_runtime import Recognizer
from par_runtime.bundle import BodySettings
from par_train.checkpoints import SMPL_VERTEX_COUNT, load_checkpoint, save_checkpoint
from par_train.cli.evaluate import main as par_eval
from par_train.datasets import read_coco
from par_train.evaluation import score_keypoints
from par_train.inference import TorchModel
from par_train.schema import MESH_GAR, PRESETS, extract_pose_annotations
from support.commands import invoke_command
from support.paths import CHECKPOINT
from support.training import get_training_error, read_scalars, run_training

VISIBLE = 2  # COCO's keypoint flag


def create_annotation(person, image_id):
    box = [*person.box[:2], *np.subtract(person.box[2:], person.box[:2])]
    keypoints = [value for point in person.keypoints for value in (*point, VISIBLE)]
    return {"image_id": image_id, "category_id": 1, "bbox": box, "keypoints": keypoints}


@pytest.fixture(scope="module")
def keypoint_directory(tmp_path_factory, model, demo):
    """Frames of the demo in COCO's format, model-labelled by the default bundle."""
    directory = tmp_path_factory.mktemp("data") / "keypoints"
    (directory / "images").mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "person"}]}
    for frame in demo[100:104]:
        image = cv2.resize(frame.image, None, fx=1.5, fy=1.5)
        file_name = f"{frame.index}.jpg"
        cv2.imwrite(str(directory / "images" / file_name), image)
        height, width, _ = image.shape
        entry = {"id": frame.index, "file_name": file_name, "width": width, "height": height}
        coco["images"].append(entry)
        people = Recognizer(model, mesh=True)(image).people
        coco["annotations"] += [create_annotation(person, frame.index) for person in people]
    (directory / "train.json").write_text(json.dumps(coco))
    return directory


def test_mesh_classifier_learns_from_class_directories(demo, tmp_path):
    for class_name, y_scale in (("upright", 1), ("squat", 0.6)):
        class_directory = tmp_path / "clips" / class_name
        class_directory.mkdir(parents=True)
        for index, frame in enumerate(demo[90:140:5]):
            image = cv2.resize(frame.image, None, fx=1, fy=y_scale)
            cv2.imwrite(str(class_directory / f"{index}.png"), image)
    options = ("--data", tmp_path / "clips", "-o", tmp_path)

    run_training("mesh-gar", "--init", CHECKPOINT, *options)
    invoke_command(par_eval, tmp_path / "mesh-gar.safetensors", *options)

    tables = json.loads((tmp_path / "scores.json").read_text())
    scores = tables["clips, test split, 4 clips, 4 frames"]
    assert scores["model"]["accuracy"] == 100
    assert scores["commonest class"]["accuracy"] == 50


def test_mesh_stage_adds_a_body_regressor_and_preserves_other_weights(
    network, keypoint_directory, tmp_path
):
    network.body_regressor = network.body = None
    network.architecture = replace(network.architecture, body_size=())
    network.settings = replace(network.settings, body=BodySettings())
    del network.training_record["mesh"]
    init_path = tmp_path / "without-meshes.safetensors"
    save_checkpoint(network, init_path)

    options = ("--stage", "mesh", "--mesh-steps", 20, "-o", tmp_path)
    result = run_training("--init", init_path, "--data", keypoint_directory, *options)

    assert "held out: PCK@0.1" in result.output
    trained_network = load_checkpoint(tmp_path / "edge.safetensors")
    trained_weights = trained_network.state_dict()
    for name, weight in network.state_dict().items():
        assert torch.equal(trained_weights[name], weight)
    poses = extract_pose_annotations(read_coco(keypoint_directory))
    assert score_keypoints(TorchModel(trained_network), poses)["PCK@0.1"] > 40


def test_centre_map_network_learns_from_keypoints(keypoint_directory, tmp_path, monkeypatch):
    input_settings = replace(MESH_GAR.settings.input, sizes=((128, 128),))
    small_preset = replace(
        MESH_GAR,
        architecture=replace(MESH_GAR.architecture, trunk="resnet18.a1_in1k"),
        settings=replace(MESH_GAR.settings, input=input_settings),
    )
    monkeypatch.setitem(PRESETS, "mesh-gar", small_preset)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)

    run_training("mesh-gar", "--data", keypoint_directory, "--mesh-steps", 60, "-o", tmp_path)

    for name in ("centre", "keypoints"):
        losses_by_step = read_scalars(tmp_path, "maps", f"training/{name}")
        losses = [loss for loss in losses_by_step.values() if loss]
        assert np.mean(losses[-15:]) < 0.9 * np.mean(losses[:15])
    trained_network = load_checkpoint(tmp_path / "mesh-gar.safetensors")
    assert trained_network.body.size[0] == SMPL_VERTEX_COUNT
    assert trained_network.classifier is None


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["mesh-gar", "--init", CHECKPOINT], "directories of clips by class"),
        (["--init", CHECKPOINT, "--smpl", CHECKPOINT], "--smpl goes with ROMP's weights"),
        (["mesh-gar", "--init", CHECKPOINT, "--stage", "detector"], "no detector stage"),
    ],
)
def test_invalid_plan_is_rejected(keypoint_directory, arguments, expected_message, tmp_path):
    error = get_training_error(*arguments, "--data", keypoint_directory, "-o", tmp_path)
    assert expected_message in error
