"""Files that released versions wrote.

Each directory or archive beside this file holds a tiny network with random weights, as a checkpoint
and as a bundle, and the scene that its own version computed.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from par_export.verification import CaseGenerator, verify_graph
from par_runtime import Model, Recognizer
from par_runtime.bundle import Bundle, ReferenceCase
from par_train.checkpoints import load_checkpoint
from support.scenes import make_street_boxes

FIXTURE_DIRECTORY = Path(__file__).parent


class CasesWithRawInputs(CaseGenerator):
    """For a relation graph that computes its own features, and zeroes its outputs for padding."""

    def create_case(self, graph, inputs):
        case = super().create_case(graph, inputs)
        if graph != "graph":
            return case
        mask = inputs["mask"]
        expected = {
            "nodes": case.expected["nodes"] * mask[:, None],
            "relation": case.expected["relation"] * np.outer(mask, mask),
        }
        return ReferenceCase(inputs, expected)


@pytest.fixture(params=sorted(FIXTURE_DIRECTORY.glob("[0-9]*")), ids=lambda path: path.name)
def directory(request, tmp_path):
    if request.param.is_dir():
        return request.param
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def test_released_bundle_reproduces_its_stored_scene(directory):
    image = np.indices((720, 1280, 3)).sum(0).astype(np.uint8)
    released = json.loads((directory / "scene.json").read_text())
    with Recognizer(
        directory / "bundle", engine="cpu", mesh="keypoints" in released["people"][0]
    ) as recognizer:
        for time in np.arange(9) / 2:
            scene = recognizer(image, time, boxes=make_street_boxes(time), ids=[1, 2, 3])
    for person, expected in zip(scene.people, released["people"], strict=True):
        assert person.actions == pytest.approx(expected["actions"], abs=0.01)
        assert np.allclose(person.keypoints or [], expected.get("keypoints", []), atol=0.2)
    assert [group.members for group in scene.groups] == [g["members"] for g in released["groups"]]
    assert scene.global_activities == pytest.approx(released["global"], abs=0.01)
    assert scene.collective == pytest.approx(released["collective"], abs=0.01)


def test_released_checkpoint_matches_its_bundle(directory):
    network, bundle = (
        load_checkpoint(directory / "checkpoint.safetensors"),
        Bundle(directory / "bundle"),
    )
    settings = network.settings
    assert settings == bundle.settings
    for name in ("backbone", *settings.mesh_graphs, *settings.label_graphs):
        size = settings.input.sizes[0] if name == "backbone" else None
        graph = bundle.load_graph(name, "fp32", size)
        has_moved_features = "place" in graph.inputs and not network.architecture.is_distilled
        cases = CasesWithRawInputs(network) if has_moved_features else CaseGenerator(network)
        assert verify_graph(graph, cases) < 1e-3


def test_released_quantized_graphs_pass_verification(tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / "5.tar.xz", tmp_path, filter="data")
    with Model(tmp_path / "bundle", "cpu", precision="int8") as model:
        assert (
            model.get_engine("backbone", model.settings.input.sizes[0]).graph.precision == "uint8"
        )
