"""Selection of the clustering thresholds from out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from par_runtime.bundle import Settings
from par_runtime.core import Array
from par_runtime.recognition import AffinitySmoother, extract_groups
from par_runtime.tracking import RowAllocation, RowAllocator
from par_train.metrics import Group, compute_grouping_scores, match_groups
from par_train.tuning.predictions import OutOfFoldPredictions

EIGENVALUE_THRESHOLDS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
AFFINITY_QUANTILES = (0.05, 0.75)  # of each person's peak affinity: the range to search
AFFINITY_CANDIDATE_COUNT = 15
OBJECTIVE_NOISE = 2.5  # Objectives that differ by less than this are not distinguishable.
MIN_GROUPS = 30  # With fewer distinct groups, the thresholds do not change.
MATCH_IOU = 0.5
SEARCH_ORDER = ("min_peak_affinity", "eigenvalue_threshold", "min_affinity", "min_peak_affinity")


class _GroupingFrame(NamedTuple):
    rows: RowAllocation
    affinities: Array
    true_groups: list[Group] | None  # None if groups are not annotated


def _extract_group_sets(clusters: Array) -> list[Group]:
    return [frozenset(group) for group in extract_groups(clusters)]


def _collect_frames(settings: Settings, predictions: OutOfFoldPredictions) -> list[_GroupingFrame]:
    allocator = RowAllocator(max(settings.motion.lags))
    frames = []
    for frame, probabilities in zip(predictions.frames, predictions.probabilities, strict=True):
        rows = allocator.allocate_rows(frame.ids.tolist(), frame.time)
        true_groups = _extract_group_sets(frame.clusters) if frame.has_groups else None
        frames.append(_GroupingFrame(rows, probabilities["relation"], true_groups))
    return frames


def _count_distinct_groups(clips: Sequence[OutOfFoldPredictions]) -> int:
    groups = {
        (predictions.clip.name, frozenset(frame.ids[members]))
        for predictions in clips
        for frame in predictions.frames
        for members in extract_groups(frame.clusters)
    }
    return len(groups)


def _list_affinity_candidates(clips: Sequence[OutOfFoldPredictions]) -> Array:
    """The range of affinities differs between models, so the candidates come from the data."""
    matrices = [frame["relation"] for clip in clips for frame in clip.probabilities]
    peak_affinities = [(matrix - np.eye(len(matrix))).max(1).clip(0) for matrix in matrices]
    low, high = np.quantile(np.concatenate(peak_affinities), AFFINITY_QUANTILES)
    candidates: Array = np.linspace(low, high, AFFINITY_CANDIDATE_COUNT)
    return candidates


def _score_clip(settings: Settings, frames: Sequence[_GroupingFrame]) -> tuple[float, int]:
    """Return a clip's objective, and its number of predicted and true groups."""
    smoother = AffinitySmoother(settings)
    pairs = []
    for frame in frames:
        predicted_groups = _extract_group_sets(smoother.update(frame.rows, frame.affinities))
        if frame.true_groups is not None:
            pairs.append((predicted_groups, frame.true_groups))
    predicted_count = sum(len(predicted) for predicted, _ in pairs)
    true_count = sum(len(true) for _, true in pairs)
    match_count = sum(len(match_groups(*pair, MATCH_IOU)) for pair in pairs)
    precision = 100 * match_count / max(predicted_count, 1)
    return sum(compute_grouping_scores(pairs).values()) + precision, predicted_count + true_count


def _compute_objective(
    settings: Settings, clips_by_source: Mapping[str, list[list[_GroupingFrame]]]
) -> float:
    """Weight the data sets equally, and each clip by its number of groups.

    Pooled over clips, Mat.IOU would be dominated by the clip with the largest groups.
    """
    total = 0.0
    for clips in clips_by_source.values():
        scores, weights = np.transpose([_score_clip(settings, frames) for frames in clips])
        total += scores @ weights / max(weights.sum(), 1)
    return total / len(clips_by_source)


def _replace_threshold(settings: Settings, name: str, value: float) -> Settings:
    return replace(settings, clustering=replace(settings.clustering, **{name: float(value)}))


def choose_clustering_thresholds(
    settings: Settings, clips: Sequence[OutOfFoldPredictions]
) -> Settings:
    """Search one threshold at a time, through the runtime's smoothing and clustering.

    The objective is the sum of the three grouping scores and the precision of the predicted groups,
    which Fp rewards. The best candidate varies between seeds, so the result is the mean of the
    candidates, weighted by a softmax of their objectives.
    """
    clips = [clip for clip in clips if any(frame.has_groups for frame in clip.frames)]
    if _count_distinct_groups(clips) < MIN_GROUPS:
        return settings
    clips_by_source: dict[str, list[list[_GroupingFrame]]] = {}
    for predictions in clips:
        frames = _collect_frames(settings, predictions)
        clips_by_source.setdefault(predictions.clip.source, []).append(frames)
    affinities = _list_affinity_candidates(clips)
    for name in SEARCH_ORDER:
        values = np.array(EIGENVALUE_THRESHOLDS) if name == "eigenvalue_threshold" else affinities
        candidates = [_replace_threshold(settings, name, value) for value in values]
        objectives = [_compute_objective(candidate, clips_by_source) for candidate in candidates]
        weights = softmax(np.array(objectives) / OBJECTIVE_NOISE)
        settings = _replace_threshold(settings, name, round(float(weights @ values), 3))
    return settings
