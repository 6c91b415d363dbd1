"""Track ids, camera motion and motion features."""

from par_runtime.tracking.camera_motion import CameraMotionEstimator
from par_runtime.tracking.colour_descriptor import compute_colour_descriptors
from par_runtime.tracking.motion_features import (
    BOX_FEATURE_COUNT,
    MOTION_FEATURE_COUNT,
    MotionHistory,
)
from par_runtime.tracking.row_allocator import ROW_CAPACITY, RowAllocation, RowAllocator
from par_runtime.tracking.static_camera import StaticCameraDetector
from par_runtime.tracking.tracker import LOST_TRACK_TIMEOUT_SECONDS, TrackedBoxes, Tracker

__all__ = [
    "BOX_FEATURE_COUNT",
    "LOST_TRACK_TIMEOUT_SECONDS",
    "MOTION_FEATURE_COUNT",
    "ROW_CAPACITY",
    "CameraMotionEstimator",
    "MotionHistory",
    "RowAllocation",
    "RowAllocator",
    "StaticCameraDetector",
    "TrackedBoxes",
    "Tracker",
    "compute_colour_descriptors",
]
