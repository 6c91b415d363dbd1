"""A format 6 checkpoint with a distilled relation network can be trained and exported."""

import shutil

import numpy as np
import pytest
import torch

from par_export.bundle_writer import export_bundle
from par_runtime import Recognizer
from par_runtime.bundle import Bundle
from par_runtime.engines import tensorrt_plans
from par_train.checkpoints import load_checkpoint, save_checkpoint
from par_train.cli.train import main as par_train
from support.commands import invoke_command
from support.paths import ROOT
from support.scenes import make_box, make_street_boxes


@pytest.fixture
def distilled_checkpoint(tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/6.tar.xz", tmp_path / "released", filter="data")
    network = load_checkpoint(path := tmp_path / "released" / "checkpoint.safetensors")
    network.training_record = {stage: {"data": []} for stage in ("detector", "activity", "lean")}
    save_checkpoint(network, path)
    return path


@pytest.fixture
def data(tmp_path):
    """Two who walk together and one who stands, in Social-CAD's format."""
    rows = [
        [frame, *make_box(x + frame * (action == 5), 300), action, action - 1, track, action]
        for frame in range(1, 300, 10)
        for track, (x, action) in enumerate([(50, 5), (120, 5), (600, 3)])
    ]
    (directory := tmp_path / "clips").mkdir()
    np.savetxt(directory / "1_annotations.txt", rows, "%d", "\t")
    return directory


def train_briefly(init, data, output_directory, *options):
    arguments = "--init", init, "--data", data, "-o", output_directory
    result = invoke_command(par_train, *arguments, "--activity-steps", 3, "--folds", 0, *options)
    assert result.exit_code == 0, result.stderr
    return load_checkpoint(output_directory / "edge.safetensors")


def test_fine_tuning_keeps_the_distilled_network(distilled_checkpoint, data, tmp_path):
    original = load_checkpoint(distilled_checkpoint)
    tuned = train_briefly(distilled_checkpoint, data, tmp_path / "tuned")
    assert tuned.architecture.is_distilled
    assert tuned.training_record["lean"] == original.training_record["lean"]
    assert not torch.equal(
        tuned.relation_network.pair_query.weight, original.relation_network.pair_query.weight
    )


def test_fresh_replaces_the_distilled_network(distilled_checkpoint, data, tmp_path):
    fresh = train_briefly(distilled_checkpoint, data, tmp_path / "fresh", "--fresh")
    assert not fresh.architecture.is_distilled
    assert "lean" not in fresh.training_record


def test_exported_distilled_network_matches_its_released_bundle(
    distilled_checkpoint, tmp_path, rtx
):
    directory = tmp_path / "bundle"
    export_bundle(load_checkpoint(distilled_checkpoint), directory, ["fp16", "fp32"], [], print)
    actual, expected = (
        Recognizer(path, engine="cpu").from_boxes(make_street_boxes(0), 0, size=(1280, 720))
        for path in (directory, distilled_checkpoint.parent / "bundle")
    )
    assert len(actual.people) == 3
    for person, expected_person in zip(actual.people, expected.people, strict=True):
        assert person.actions == pytest.approx(expected_person.actions, abs=1e-3)
    graph = Bundle(directory).load_graph("graph", "fp16")
    assert list(graph.inputs) == ["place", "motion", "period", "appearance", "mask"]
    for target in (tensorrt_plans.TURING, tensorrt_plans.AMPERE_AND_LATER):
        assert tensorrt_plans.build_plan(graph, target)
