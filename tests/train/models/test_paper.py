"""The `par` preset: its equations against values worked out by hand, its shapes, and its route
from images to engines."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from par_train.models.relation.heads import AllInOne, ClassificationHeads, MaxPool
from par_train.models.relation.paper import PaperRelationNetwork
from par_train.schema.presets import PAR

TINY = replace(PAR.architecture, node_dim=16, attention_heads=1, head_hidden_dims=(), dropout=0.0)
CLASSES = {"actions": 2, "activities": 2, "global": 2, "collective": 2}


def run_three_person_graph(*ablations):
    """In a frame 1 high and 5 wide, A and B stand 0.5 apart, and C is 3 from A: beyond rho = 1.

    Every box has an area of 0.125. The features are the first three unit vectors. F1 and F2 are set
    so that the only logit that is not 0 is e(A, B) = ln 3, and Fn is the identity.
    """
    graph = PaperRelationNetwork(replace(TINY, ablations=ablations)).requires_grad_(False)
    for value in graph.affinity.parameters():
        value.zero_()
    graph.affinity.first.weight[0, 0] = math.log(3) / graph.affinity.scale
    graph.affinity.second.weight[0, 1] = 1
    graph.update.weight.copy_(torch.eye(16))
    graph.norm = torch.nn.Identity()
    feet = torch.tensor([[1.0, 0.5], [1.3, 0.9], [4.0, 0.5]])
    box_features = torch.cat([feet, torch.tensor([[0.25, 0.5, 0, 0]] * 3)], 1)[None]
    frame = torch.tensor([[1e4]]), torch.tensor([[5.0]])
    nodes, logits = graph(box_features, *frame, torch.eye(16)[None, :3], torch.ones(1, 3))
    return nodes[0, :, :3].numpy(), logits[0].sigmoid().numpy()


# Eq. 1 and 6: the softmax of (0, ln 3, -inf), of (0, 0, -inf) and of (-inf, -inf, 0).
EDGES = np.array([[0.25, 0.75, 0], [0.5, 0.5, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("ablations", "expected"),
    [((), np.eye(3) + EDGES), (("no-own-feature",), EDGES), (("no-context",), np.eye(3))],
)
def test_equations_1_to_3_and_6(ablations, expected):
    assert run_three_person_graph(*ablations)[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("ablations", "near", "far"),
    [
        # Eq. 4: D(A, B) = 0.5 / sqrt(0.25) = 1, and D(A, C) = 6. sigmoid(1) = 0.73106, and
        # sigmoid(1/6) = 0.54157. E made symmetric is (0.75 + 0.5) / 2 = 0.625, and 0.
        ((), (0.625 + 0.73106) / 2, 0.54157 / 2),
        (("no-distance",), 0.625, 0),
        (("no-affinity",), 0.73106, 0.54157),
        # sigmoid(1 / 0.5) = 0.88080, and sigmoid(1 / 3) = 0.58257.
        (("euclidean",), (0.625 + 0.88080) / 2, 0.58257 / 2),
    ],
)
def test_equations_4_and_5(ablations, near, far):
    relation = run_three_person_graph(*ablations)[1]
    assert relation[0, 1:] == pytest.approx([near, far], abs=1e-5)
    assert relation == pytest.approx(relation.T)


def test_equations_7_and_9():
    pool = AllInOne(4).requires_grad_(False)
    for value in pool.parameters():
        value.zero_()
    pool.affinity.first.weight[0, 0], pool.affinity.second.weight[0, 1] = math.log(3), 1
    sets = torch.tensor([[[1.0, 1, 0], [0, 0, 0], [0, 0, 1]]])
    # W is EDGES again. Its columns add up to 0.75 and 1.25, whose softmax is 0.37754, 0.62246.
    expected = [[0.37754, 0.62246, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert pool(torch.eye(4)[None, :3], sets)[0].numpy() == pytest.approx(
        np.array(expected), abs=1e-5
    )
    assert MaxPool()(torch.tensor([[[1.0, -4], [-2, -3], [9, 9]]]), sets).tolist() == [
        [[1, -3], [0, 0], [9, 9]]
    ]


@pytest.mark.parametrize(
    ("ablations", "scene", "people", "group"),
    [
        ((), 6, [8, 10, 15], 9),
        (("no-global-to-person",), 6, [2, 4, 9], 9),
        (("no-global-to-group",), 6, [8, 10, 15], 3),
        (("no-aio",), 9, [11, 13, 18], 13),
    ],
)
def test_equations_8_and_10(ablations, scene, people, group):
    """With even weights, the pair (2, 4) pools to 3, and that and the loner 9 to 6, not to 5."""
    heads = ClassificationHeads(replace(TINY, ablations=ablations), CLASSES).requires_grad_(False)
    for value in heads.parameters():
        value.zero_()
    heads.action_head = heads.activity_head = heads.scene_head = torch.nn.Identity()
    nodes = torch.tensor([2.0, 4, 9])[None, :, None].repeat(1, 1, 16)
    out = heads(nodes, torch.tensor([[[1.0, 1, 0], [0, 0, 0], [0, 0, 1]]]))
    assert out["global"][0, 0, 0] == pytest.approx(scene)
    assert out["actions"][0, :, 0].tolist() == pytest.approx(people)
    assert out["activities"][0, 0, 0] == pytest.approx(group)
