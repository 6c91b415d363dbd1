"""JRDB-PAR's action, group activity and global activity scores, in percent."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np

from par_train.metrics.grouping import (
    GROUP_MATCH_THRESHOLD,
    Group,
    compute_grouping_scores,
    match_groups,
)

# The only label of the counterpart of an unmatched person or group. No class has this name.
UNMATCHED_LABEL = ""

# The keys of precision, recall and F1 in the paper's Protocols I, II and III.
_SCORE_KEYS_BY_HEAD = {
    "actions": ("Pi", "Ri", "Fi"),
    "activities": ("Pp", "Rp", "Fp"),
    "global": ("Pg", "Rg", "Fg"),
}

LabelNames = Set[str] | None  # None if the labels are unknown


@dataclass(frozen=True)
class FrameLabels:
    """One frame's predicted or true labels. Group members are indices into `actions`."""

    actions: Sequence[LabelNames]
    groups: Mapping[Group, LabelNames] | None
    scene: LabelNames
    collective: LabelNames


EvaluationPair = tuple[FrameLabels, FrameLabels]  # predicted, true
LabelPairs = list[tuple[Set[str], Set[str]]]  # predicted, true


def _has_activity_labels(frames: Sequence[EvaluationPair]) -> bool:
    true_groups = (true.groups or {} for _, true in frames)
    return any(names is not None for groups in true_groups for names in groups.values())


def _pair_group_labels(
    predicted: FrameLabels, true: FrameLabels, include_missed_groups: bool
) -> list[tuple[LabelNames, LabelNames]]:
    if true.groups is None:
        return []
    predicted_groups = predicted.groups or {}
    matches = dict(match_groups(predicted_groups, true.groups, GROUP_MATCH_THRESHOLD))
    pairs: list[tuple[LabelNames, LabelNames]] = []
    for group, predicted_names in predicted_groups.items():
        true_names = true.groups[matches[group]] if group in matches else {UNMATCHED_LABEL}
        pairs.append((predicted_names, true_names))
    if include_missed_groups:
        for group, true_names in true.groups.items():
            if group not in matches.values():
                pairs.append(({UNMATCHED_LABEL}, true_names))
    return pairs


def collect_label_pairs(
    frames: Sequence[EvaluationPair], include_missed_groups: bool
) -> dict[str, LabelPairs]:
    """Return, by head, the (predicted, true) labels of each labelled person, group or frame."""
    pairs_by_head: dict[str, list[tuple[LabelNames, LabelNames]]] = {
        "actions": [],
        "activities": [],
        "global": [],
        "collective": [],
    }
    has_activity_labels = _has_activity_labels(frames)
    for predicted, true in frames:
        pairs_by_head["actions"] += zip(predicted.actions, true.actions, strict=True)
        if has_activity_labels:
            group_pairs = _pair_group_labels(predicted, true, include_missed_groups)
            pairs_by_head["activities"] += group_pairs
        pairs_by_head["global"].append((predicted.scene, true.scene))
        pairs_by_head["collective"].append((predicted.collective, true.collective))
    return {
        head: [
            (predicted, true)
            for predicted, true in pairs
            if predicted is not None and true is not None
        ]
        for head, pairs in pairs_by_head.items()
    }


def _compute_set_scores(predicted: Set[str], true: Set[str]) -> tuple[float, float, float]:
    """Return precision, recall and F1. They are all 1 if both sets are empty."""
    true_positives = len(predicted & true)
    if not true_positives:
        score = float(predicted == true)
        return score, score, score
    precision = true_positives / len(predicted)
    recall = true_positives / len(true)
    f1 = 2 * true_positives / (len(predicted) + len(true))
    return precision, recall, f1


def compute_activity_scores(frames: Sequence[EvaluationPair]) -> dict[str, float]:
    """Return the scores for which `frames` have labels.

    Protocol II averages over the predicted groups only, so missed groups do not lower it.
    """
    pairs_by_head = collect_label_pairs(frames, include_missed_groups=False)
    scores: dict[str, float] = {}
    for head, keys in _SCORE_KEYS_BY_HEAD.items():
        if pairs := pairs_by_head[head]:
            means = 100 * np.mean([_compute_set_scores(*pair) for pair in pairs], axis=0)
            scores.update(zip(keys, means.tolist(), strict=True))
    if "Fi" in scores and "Fg" in scores and _has_activity_labels(frames):
        scores["Fa"] = (scores["Fi"] + scores.get("Fp", 0) + scores["Fg"]) / 3
    group_pairs = [
        (predicted.groups, true.groups)
        for predicted, true in frames
        if predicted.groups is not None and true.groups is not None
    ]
    if group_pairs:
        scores |= compute_grouping_scores(group_pairs)
    if pairs := pairs_by_head["collective"]:
        is_correct = [predicted == true for predicted, true in pairs]
        scores["collective"] = 100 * float(np.mean(is_correct))
    return scores


def count_labels(pairs: LabelPairs) -> tuple[Counter[str], Counter[str]]:
    """Return how often each class is predicted, and how often it is true."""
    predicted_counts = Counter(name for predicted, _ in pairs for name in predicted)
    true_counts = Counter(name for _, true in pairs for name in true)
    return predicted_counts, true_counts


def compute_class_scores(pairs: LabelPairs) -> dict[str, dict[str, float]]:
    """Return the scores of each class that is true or predicted, the most frequent first."""
    predicted_counts, true_counts = count_labels(pairs)
    true_positives = Counter(name for predicted, true in pairs for name in predicted & true)
    class_names = {*predicted_counts, *true_counts} - {UNMATCHED_LABEL}
    return {
        name: {
            "precision": 100 * true_positives[name] / max(predicted_counts[name], 1),
            "recall": 100 * true_positives[name] / max(true_counts[name], 1),
            "F1": 200 * true_positives[name] / (predicted_counts[name] + true_counts[name]),
            "true": true_counts[name],
            "asserted": predicted_counts[name],  # Scripts read this key in `scores.json`.
        }
        for name in sorted(class_names, key=lambda name: (-true_counts[name], name))
    }
