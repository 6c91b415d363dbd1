"""Detection F1 and identity F1 (IDF1), in percent."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from par_runtime.core import Array, compute_iou

MIN_MATCH_IOU = 0.5

TrackedBoxes = tuple[Sequence[int], Array]  # one frame's ids and boxes


def _find_overlaps(predicted_boxes: Array, true_boxes: Array) -> Array:
    """Return a mask [predicted, true] of the pairs whose IoU is at least `MIN_MATCH_IOU`."""
    iou = compute_iou(np.reshape(predicted_boxes, (-1, 4)), np.reshape(true_boxes, (-1, 4)))
    return iou >= MIN_MATCH_IOU


def _compute_max_matching_weight(weights: Array) -> int:
    rows, columns = linear_sum_assignment(weights, maximize=True)
    return int(weights[rows, columns].sum())


def compute_detection_scores(frames: Sequence[tuple[Array, Array]]) -> dict[str, float]:
    """Return F1, precision and recall of each frame's (predicted, true) boxes, matched 1 to 1."""
    match_count = sum(_compute_max_matching_weight(_find_overlaps(*frame)) for frame in frames)
    predicted_count = sum(len(predicted) for predicted, _ in frames)
    true_count = sum(len(true) for _, true in frames)
    return {
        "F1": 200 * match_count / max(predicted_count + true_count, 1),
        "precision": 100 * match_count / max(predicted_count, 1),
        "recall": 100 * match_count / max(true_count, 1),
    }


def compute_idf1(frames: Sequence[tuple[TrackedBoxes, TrackedBoxes]]) -> float:
    """Return F1 of (predicted, true) tracks, with ids matched 1 to 1 over all `frames`."""
    overlap_counts: Counter[tuple[int, int]] = Counter()
    box_count = 0
    for (predicted_ids, predicted_boxes), (true_ids, true_boxes) in frames:
        box_count += len(predicted_ids) + len(true_ids)
        for row, column in np.argwhere(_find_overlaps(predicted_boxes, true_boxes)).tolist():
            overlap_counts[predicted_ids[row], true_ids[column]] += 1
    row_ids, rows = np.unique([pair[0] for pair in overlap_counts], return_inverse=True)
    column_ids, columns = np.unique([pair[1] for pair in overlap_counts], return_inverse=True)
    weights = np.zeros((len(row_ids), len(column_ids)))
    weights[rows, columns] = list(overlap_counts.values())
    return 200 * _compute_max_matching_weight(weights) / max(box_count, 1)
