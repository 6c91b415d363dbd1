import json
from dataclasses import replace

import cv2
import pytest
import torch

from par_export.bundle_writer import export_bundle
from par_export.quantization import read_calibration_frames
from par_runtime import InputError, Model, Recognizer
from par_runtime.cli.run import main as par_run
from par_train.inference import TorchModel
from par_train.models import Network
from par_train.schema import PAR
from support.commands import invoke_command
from support.media import write_video
from support.scenes import make_box


@pytest.fixture(scope="module")
def paper():
    """The paper's shapes, with random weights and one small input size."""
    torch.manual_seed(0)
    input_settings = replace(PAR.settings.input, sizes=((256, 128),))
    network = Network(PAR.architecture, replace(PAR.settings, input=input_settings))
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1  # Random weights stay in range only with real statistics.
    with torch.no_grad():
        network.backbone.compute_features(torch.rand(2, 3, 128, 256) * 255)
    return network.eval()


@torch.no_grad()
def test_the_preset_has_the_papers_shapes_and_optimiser(paper):
    assert paper.backbone.compute_features(torch.zeros(1, 3, 96, 160)).shape == (1, 1056, 12, 20)
    assert paper.backbone.embed[0].weight.shape == (1024, 1056 * 5 * 5)
    assert paper.relation_network.affinity.first.out_features == 16 * 256
    heads = paper.heads.action_head, paper.heads.activity_head, paper.heads.scene_head
    assert [sum(isinstance(m, torch.nn.Linear) for m in head) for head in heads] == [3, 3, 2]
    schedule = PAR.schedule
    assert (
        schedule.batch_size,
        schedule.learning_rate,
        schedule.epochs,
        schedule.weight_decay,
    ) == (
        4,
        2e-5,
        50,
        0,
    )


def test_exported_bundle_has_engines_and_runs_on_external_boxes(paper, rtx, demo, tmp_path):
    frames = read_calibration_frames(
        write_video(tmp_path / "a.mp4", [f.image for f in demo[::18]]), paper.settings
    )
    export_bundle(paper, tmp_path / "par", ["fp16"], [(256, 128)], print, calibration=frames)
    assert len(list((tmp_path / "par").glob("*.engine"))) == 8
    assert len(list((tmp_path / "par").glob("backbone.*.int8.*.engine"))) == 2
    image, boxes = demo[100].image, [make_box(200, 400), make_box(280, 400), make_box(600, 300)]
    with Model(tmp_path / "par", "cpu", precision="float") as model:
        recognizer = Recognizer(model)
        scene = recognizer(image, 0, boxes=boxes)
        with pytest.raises(InputError, match="no detector"):
            recognizer(image, 1)
        with pytest.raises(InputError, match="only pixels"):
            recognizer.from_boxes(boxes, 1, size=(768, 432))
    expected = Recognizer(TorchModel(paper))(image, 0, boxes=boxes)
    assert [g.members for g in scene.groups] == [g.members for g in expected.groups] == [[1, 2]]
    assert max(scene.collective.values()) == pytest.approx(
        max(expected.collective.values()), abs=0.01
    )
    cv2.imwrite(str(tmp_path / "a.png"), image)
    (tmp_path / "boxes.txt").write_text("1,7,100,100,70,200\n")
    options = "--model", tmp_path / "par", "--boxes", tmp_path / "boxes.txt", "-o", "-"
    assert (
        json.loads(invoke_command(par_run, tmp_path / "a.png", *options).stdout)["people"][0]["id"]
        == 7
    )
