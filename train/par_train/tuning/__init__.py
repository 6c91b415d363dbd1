"""Selection of thresholds on validation data."""

from par_train.tuning.clustering_thresholds import choose_clustering_thresholds
from par_train.tuning.detection_threshold import (
    DetectionThresholdResult,
    choose_detection_threshold,
)
from par_train.tuning.folds import FOLD_COUNT, assign_folds
from par_train.tuning.label_thresholds import (
    choose_label_thresholds,
    choose_visual_action_thresholds,
)
from par_train.tuning.predictions import OutOfFoldPredictions
from par_train.tuning.scene_head import ALL_FOLDS, choose_scene_head

__all__ = [
    "ALL_FOLDS",
    "FOLD_COUNT",
    "DetectionThresholdResult",
    "OutOfFoldPredictions",
    "assign_folds",
    "choose_clustering_thresholds",
    "choose_detection_threshold",
    "choose_label_thresholds",
    "choose_scene_head",
    "choose_visual_action_thresholds",
]
