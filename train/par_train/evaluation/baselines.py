"""Baselines that need no model, scored on the same frames as the model."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from par_runtime.core import Array
from par_runtime.recognition import extract_groups
from par_train.evaluation.predictions import get_true_labels
from par_train.metrics import FrameLabels, LabelNames, compute_activity_scores
from par_train.schema import Clip

DEFAULT_DISTANCE_THRESHOLD = 0.6
DISTANCE_THRESHOLDS = (0.4, 0.5, DEFAULT_DISTANCE_THRESHOLD, 0.7, 0.8, 1.0, 1.2, 1.5, 2.0)


def _find_most_frequent_labels(rows: Sequence[LabelNames], count: int) -> LabelNames:
    label_counts = Counter(name for names in rows for name in sorted(names or ()))
    return {name for name, _ in label_counts.most_common(count)}


def _compute_linkage(boxes: Array, period: int | None) -> Array | None:
    """Average linkage on the distance of PAR Eq. 4."""
    if len(boxes) < 2:
        return None
    x, y, area = boxes[:, ::2].mean(1), boxes[:, 3], (boxes[:, 2:] - boxes[:, :2]).prod(1)
    dx = x - x[:, None]
    dx = dx - period * np.rint(dx / period) if period else dx
    distance = np.hypot(dx, y - y[:, None]) / np.sqrt(area + area[:, None])
    tree: Array = linkage(squareform(distance, checks=False), "average")
    return tree


def score_baselines(clips: Sequence[Clip]) -> dict[str, dict[str, float]]:
    """Score the most frequent labels of `clips`, and grouping by distance alone.

    The distance threshold is also selected on `clips`, so both scores are optimistic.
    """
    frames = [(clip, frame) for clip in clips for frame in clip.frames]
    true_labels = [get_true_labels(*frame) for frame in frames]
    actions = _find_most_frequent_labels(
        [names for true in true_labels for names in true.actions], 2
    )
    activity = _find_most_frequent_labels(
        [names for true in true_labels for names in (true.groups or {}).values()], 1
    )
    scene = _find_most_frequent_labels([true.scene for true in true_labels], 1)
    collective = _find_most_frequent_labels([true.collective for true in true_labels], 1)
    constant = [
        (FrameLabels([actions] * len(t.actions), None, scene, collective), t) for t in true_labels
    ]
    rows = {"constant": {k: v for k, v in compute_activity_scores(constant).items() if k != "Fa"}}
    if any(true.groups is not None for true in true_labels):
        trees = [
            _compute_linkage(frame.boxes, clip.size[0] * clip.panorama) for clip, frame in frames
        ]

        def score_threshold(threshold: float) -> dict[str, float]:
            pairs = []
            for tree, true in zip(trees, true_labels, strict=True):
                groups = (
                    [] if tree is None else extract_groups(fcluster(tree, threshold, "distance"))
                )
                predicted_groups = dict.fromkeys(map(frozenset, groups), activity)
                pairs.append(
                    (FrameLabels([None] * len(true.actions), predicted_groups, None, None), true)
                )
            return compute_activity_scores(pairs)

        scores = {threshold: score_threshold(threshold) for threshold in DISTANCE_THRESHOLDS}
        best_threshold = max(scores, key=lambda threshold: scores[threshold]["IOU@0.5"])
        rows[f"distance, cut at {DEFAULT_DISTANCE_THRESHOLD}"] = scores[DEFAULT_DISTANCE_THRESHOLD]
        rows[f"distance, best cut ({best_threshold})"] = scores[best_threshold]
    return rows
