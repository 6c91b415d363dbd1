"""Scoring of a model through the runtime's pipeline."""

from par_train.evaluation.baselines import score_baselines
from par_train.evaluation.bodies import SCORED_POSE_LIMITS, score_keypoints
from par_train.evaluation.detection import score_images, score_video
from par_train.evaluation.image_actions import score_person_actions
from par_train.evaluation.predictions import predict_with_true_boxes
from par_train.evaluation.report import generate_score_tables
from par_train.evaluation.robustness import (
    CAMERA_HEIGHT_RANGE,
    jitter_boxes,
    resample_clip,
    scale_clip,
    score_sparse_agreement,
)
from par_train.evaluation.score_tables import format_score_table

__all__ = [
    "CAMERA_HEIGHT_RANGE",
    "SCORED_POSE_LIMITS",
    "format_score_table",
    "generate_score_tables",
    "jitter_boxes",
    "predict_with_true_boxes",
    "resample_clip",
    "scale_clip",
    "score_baselines",
    "score_images",
    "score_keypoints",
    "score_person_actions",
    "score_sparse_agreement",
    "score_video",
]
