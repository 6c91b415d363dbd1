from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision

from par_runtime.recognition.clustering import build_membership
from par_train.inference.signatures import build_export_module
from par_train.models.detector.ops import roi_align
from par_train.models.networks import Network
from par_train.models.relation.heads import AllInOne
from par_train.schema.presets import PRESETS


def test_roi_align_is_torchvisions(rng):
    features = torch.tensor(rng.normal(size=(1, 5, 12, 20)))
    corner = torch.tensor(rng.uniform(0, 0.5, (6, 2)))
    boxes = torch.cat([corner, corner + torch.tensor(rng.uniform(0.05, 0.5, (6, 2)))], 1)
    scaled = boxes * torch.tensor([20, 12, 20, 12])
    expected = torchvision.ops.roi_align(features, [scaled], (4, 3), sampling_ratio=1, aligned=True)
    assert roi_align(features, boxes[None], (4, 3))[0] == pytest.approx(
        expected.flatten(1), abs=1e-5
    )


@torch.no_grad()
def test_aio_pools_each_set_by_its_affinity_column_sums():
    torch.manual_seed(0)
    pool, nodes = AllInOne(8), torch.randn(1, 5, 8)
    pooled = pool(nodes, torch.from_numpy(build_membership(np.array([0, 1, 0, 0, 4])))[None])[0]
    members = nodes[:, [0, 2, 3]]
    weights = pool.affinity(members)[0].softmax(1).sum(0).softmax(0)
    assert pooled[0] == pytest.approx(weights @ members[0], abs=1e-6)
    assert pooled[[1, 4]] == pytest.approx(nodes[0, [1, 4]], abs=1e-6)
    assert not pooled[[2, 3]].any()


@torch.no_grad()
def test_pooling_a_single_set_equals_pooling_it_among_others():
    torch.manual_seed(0)
    pool, mask = AllInOne(8), torch.tensor([[[1.0, 0, 1, 1, 0]]])
    nodes = torch.randn(1, 5, 8) * mask.mT
    torch.testing.assert_close(pool.pool_single_set(nodes, mask), pool(nodes, mask))


def make_batch(person_counts, padded_count):
    """Return random frames, whose padding is random too."""
    axes = len(person_counts), padded_count
    return {
        "place": torch.rand(*axes, 6),
        "motion": torch.randn(*axes, 5, 7),
        "period": torch.full((len(person_counts), 1), 1e4),
        "appearance": torch.randn(*axes, 128),
        "mask": (torch.arange(padded_count) < torch.tensor(person_counts)[:, None]).float(),
    }


def run_relation_network(network, batch):
    batch = network.prepare_batch(batch)
    return network.relation_network(*(batch[name] for name in network.relation_network.inputs))


@pytest.mark.parametrize("is_distilled", [False, True])
@torch.no_grad()
def test_padding_and_other_frames_change_nothing(network, is_distilled):
    torch.manual_seed(0)
    if is_distilled:
        network = Network(replace(network.architecture, is_distilled=True), network.settings).eval()
    batch = make_batch([4, 9], 9)
    padded = [output[:1] for output in run_relation_network(network, batch)]
    unpadded = run_relation_network(network, {name: value[:1, :4] for name, value in batch.items()})
    assert padded[0][:, :4] == pytest.approx(unpadded[0], abs=1e-4)
    assert padded[1][:, :4, :4] == pytest.approx(unpadded[1], abs=1e-4)
    sets = torch.eye(9)[None] * batch["mask"][0]
    for head, logits in network.heads(unpadded[0], sets[:, :4, :4]).items():
        assert network.heads(padded[0], sets)[head][:, :4] == pytest.approx(logits, abs=1e-3)


def test_appearance_starts_as_a_zero_residual_that_can_learn():
    torch.manual_seed(0)
    network = Network(PRESETS["edge"].architecture, PRESETS["edge"].settings).eval()
    batch = make_batch([3], 3)
    nodes, _ = run_relation_network(network, batch)
    assert torch.equal(
        nodes, run_relation_network(network, batch | {"appearance": torch.zeros(1, 3, 128)})[0]
    )
    nodes[..., 0].sum().backward()
    assert network.relation_network.appearance_projection.weight.grad.abs().sum() > 0


@torch.no_grad()
def test_the_exported_graph_takes_appearance_only_if_it_was_learned(network):
    assert "appearance" not in build_export_module(network, "graph").inputs
    batch = network.prepare_batch(make_batch([3], 3))
    network.relation_network.appearance_projection.weight.normal_(std=0.1)
    module = build_export_module(network, "graph")
    nodes, _ = module(*(batch[name][0] for name in module.inputs))
    torch.testing.assert_close(nodes, run_relation_network(network, batch)[0][0], atol=1e-4, rtol=0)
