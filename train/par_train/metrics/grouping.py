"""JRDB-PAR's group detection scores, in percent."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

GROUP_MATCH_THRESHOLD = 0.5
CURVE_THRESHOLDS = (GROUP_MATCH_THRESHOLD, 0.6, 0.7, 0.8, 0.9, 1.0)
CURVE_STEP = 0.1

Group = frozenset[int]  # the indices of its members
GroupPair = tuple[Collection[Group], Collection[Group]]  # one frame's predicted and true groups


def _is_match(predicted: Group, true: Group, threshold: float) -> bool:
    if len(predicted) == len(true) == 2:
        return predicted == true
    return len(predicted & true) / max(len(predicted), len(true)) > threshold


def match_groups(
    predicted_groups: Collection[Group], true_groups: Collection[Group], threshold: float
) -> list[tuple[Group, Group]]:
    """Return the matching (predicted, true) groups.

    Two groups of two match if they are equal. Others match if their intersection over the larger
    size exceeds `threshold`. So at a threshold of 1 only pairs match, as in the authors' code.
    """
    return [
        (predicted, true)
        for true in true_groups
        for predicted in predicted_groups
        if _is_match(predicted, true, threshold)
    ]


def _compute_group_f1(frames: Sequence[GroupPair], threshold: float) -> float:
    match_count = sum(len(match_groups(predicted, true, threshold)) for predicted, true in frames)
    group_count = sum(len(predicted) + len(true) for predicted, true in frames)
    return 200 * match_count / max(group_count, 1)


def _collect_member_pairs(groups: Iterable[Group]) -> set[tuple[int, int]]:
    return {pair for group in groups for pair in itertools.combinations(sorted(group), 2)}


def _compute_pair_iou(frames: Sequence[GroupPair]) -> float:
    intersection = 0
    union = 0
    for predicted_groups, true_groups in frames:
        predicted_pairs = _collect_member_pairs(predicted_groups)
        true_pairs = _collect_member_pairs(true_groups)
        intersection += len(predicted_pairs & true_pairs)
        union += len(predicted_pairs | true_pairs)
    return 100 * intersection / max(union, 1)


def compute_grouping_scores(frames: Sequence[GroupPair]) -> dict[str, float]:
    """Return group F1 at 0.5, its mean over `CURVE_THRESHOLDS`, and the IoU of same-group pairs."""
    f1_curve = [_compute_group_f1(frames, threshold) for threshold in CURVE_THRESHOLDS]
    area = float(np.trapezoid(f1_curve, dx=CURVE_STEP))
    return {
        "IOU@0.5": f1_curve[0],
        "IOU@AUC": area / (CURVE_THRESHOLDS[-1] - CURVE_THRESHOLDS[0]),
        "Mat.IOU": _compute_pair_iou(frames),
    }
