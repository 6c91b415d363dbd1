"""Activity, grouping, detection and tracking metrics."""

from par_train.metrics.activity import (
    UNMATCHED_LABEL,
    EvaluationPair,
    FrameLabels,
    LabelNames,
    LabelPairs,
    collect_label_pairs,
    compute_activity_scores,
    compute_class_scores,
    count_labels,
)
from par_train.metrics.grouping import (
    GROUP_MATCH_THRESHOLD,
    Group,
    compute_grouping_scores,
    match_groups,
)
from par_train.metrics.tracking import (
    MIN_MATCH_IOU,
    TrackedBoxes,
    compute_detection_scores,
    compute_idf1,
)

__all__ = [
    "GROUP_MATCH_THRESHOLD",
    "MIN_MATCH_IOU",
    "UNMATCHED_LABEL",
    "EvaluationPair",
    "FrameLabels",
    "Group",
    "LabelNames",
    "LabelPairs",
    "TrackedBoxes",
    "collect_label_pairs",
    "compute_activity_scores",
    "compute_class_scores",
    "compute_detection_scores",
    "compute_grouping_scores",
    "compute_idf1",
    "count_labels",
    "match_groups",
]
