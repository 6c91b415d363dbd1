"""`par-train` with the `par` preset."""

import json
from dataclasses import replace

import pytest
import torch

from par_train.checkpoints import load_checkpoint
from par_train.cli.evaluate import main as par_eval
from par_train.models import Network
from par_train.schema import ABLATIONS, PAR, PRESETS
from support.commands import invoke_command
from support.datasets import write_jrdb
from support.training import get_training_error, run_training


@pytest.fixture(autouse=True)
def small_preset(monkeypatch):
    """Replace the `par` preset by a small one that downloads no weights."""
    architecture = replace(
        PAR.architecture, trunk="test_efficientnet.r160_in1k", node_dim=32, attention_heads=2
    )
    settings = replace(
        PAR.settings,
        input=replace(PAR.settings.input, sizes=((1024, 128),)),
        detection=replace(PAR.settings.detection, embedding_size=32),
    )
    preset = replace(PAR, architecture=architecture, settings=settings)
    monkeypatch.setitem(PRESETS, "par", preset)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: None)
    return preset


@pytest.fixture(scope="module")
def jrdb_directory(tmp_path_factory):
    return write_jrdb(tmp_path_factory.mktemp("data") / "jrdb", sequences=(0, 1, 2), images=True)


def test_par_trains_end_to_end_on_images(small_preset, jrdb_directory, tmp_path):
    options = ("--data", jrdb_directory, "-o", tmp_path)
    checkpoint_path = tmp_path / "par.safetensors"

    run_training("par", *options, "--activity-steps", 40, "--learning-rate", 3e-3)
    invoke_command(par_eval, checkpoint_path, *options)

    torch.manual_seed(0)
    initial_trunk = Network(small_preset.architecture, small_preset.settings).backbone.trunk
    trunk = load_checkpoint(checkpoint_path).backbone.trunk
    assert not torch.allclose(initial_trunk.conv_stem.weight, trunk.conv_stem.weight, atol=1e-4)
    tables = json.loads((tmp_path / "scores.json").read_text())
    scores = tables["jrdb, test split, true boxes, 8 frames"]
    assert scores["model, with pixels"]["Fi"] > 90 > scores["constant"]["Fi"]


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_each_ablation_trains_and_is_stored_in_the_checkpoint(jrdb_directory, tmp_path, ablation):
    options = ("--ablation", ablation, "--activity-steps", 1, "--batch", 2, "--folds", 0)
    run_training("par", "--data", jrdb_directory, "-o", tmp_path, *options)
    network = load_checkpoint(tmp_path / "par.safetensors")
    assert network.architecture.ablations == (ablation,)
    assert all(parameter.isfinite().all() for parameter in network.parameters())


def test_labels_without_images_are_rejected(tmp_path):
    label_directory = write_jrdb(tmp_path / "labels", sequences=(0, 1))
    error = get_training_error("par", "--data", label_directory, "-o", tmp_path / "run")
    assert "with their images" in error
