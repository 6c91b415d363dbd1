"""The `mesh-gar` preset: its equations, its shapes, and its route from ROMP to engines."""

from dataclasses import replace

import pytest
import torch

from par_runtime.bundle.config import LabelSet
from par_train.models.body.anny import load_anny
from par_train.models.body.classifier import MeshClassifierHead, compute_mean_body
from par_train.models.body.pose_prior import build_rest_pose
from par_train.models.networks import MeshNetwork
from par_train.schema.presets import MESH_GAR


def test_the_presets_shapes_are_the_papers():
    labels = {"collective": LabelSet(tuple("abcde"), (0.5,) * 5)}
    shape = replace(MESH_GAR.architecture, body_size=load_anny(6890).size)
    network = MeshNetwork(shape, MESH_GAR.settings.replace_heads(labels)).to("meta")
    rgb = torch.zeros(2, 3, *network.settings.input.sizes[0], device="meta")
    assert network.backbone.compute_features(rgb).shape == (2, 34, 128, 128)
    assert [m.shape for m in network.backbone(rgb)] == [(2, 1, 64, 64), (2, 3 + 142, 64, 64)]
    assert network.classifier.projection_signs.shape == (2048, 20_850)
    assert [layer.out_features for layer in network.classifier.classify[::3]] == [480, 120, 84, 5]


def test_equation_2_is_a_mean_that_ignores_order_and_padding(rng):
    parameters = torch.cat([torch.ones(3), build_rest_pose()]) + 0.1 * torch.tensor(
        rng.normal(size=(4, 145)), dtype=torch.float32
    )

    def mean(rows, mask):
        return compute_mean_body(
            load_anny()(parameters[rows]), parameters[rows], torch.tensor(mask)
        )

    expected = (mean([0], [1.0]) + mean([2], [1.0])) / 2
    assert mean([2, 1, 0, 3], [1.0, 0, 1, 0]) == pytest.approx(expected, abs=1e-5)


@torch.no_grad()
def test_folding_the_two_linear_layers_changes_nothing():
    classifier, features = MeshClassifierHead(300, 5), 3 + torch.randn(20, 300)
    classifier.fit_normalization(features)
    assert classifier.project(features).std() == pytest.approx(1, abs=0.05)
    expected = classifier.classify(classifier.project(features))
    assert classifier.fold_projection()(features - classifier.feature_mean) == pytest.approx(
        expected, abs=1e-5
    )
