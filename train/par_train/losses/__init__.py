"""Training objectives."""

from par_train.losses.activity import VoteLoss, compute_activity_loss, compute_distillation_loss
from par_train.losses.appearance import (
    AppearanceLoss,
    compute_drift_loss,
    compute_visual_action_loss,
)
from par_train.losses.body import BodyLoss, compute_heatmap_loss
from par_train.losses.detection import compute_detection_loss
from par_train.losses.heatmaps import compute_centre_map_loss

__all__ = [
    "AppearanceLoss",
    "BodyLoss",
    "VoteLoss",
    "compute_activity_loss",
    "compute_centre_map_loss",
    "compute_detection_loss",
    "compute_distillation_loss",
    "compute_drift_loss",
    "compute_heatmap_loss",
    "compute_visual_action_loss",
]
