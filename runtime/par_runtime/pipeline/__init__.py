"""The per-frame pipeline and the loaded model."""

from par_runtime.pipeline.appearance import AppearanceRefiner, describe_boxes
from par_runtime.pipeline.body_estimator import estimate_bodies
from par_runtime.pipeline.detections import Detections
from par_runtime.pipeline.detectors import create_detector
from par_runtime.pipeline.model import Model
from par_runtime.pipeline.person_tracker import PersonTracker
from par_runtime.pipeline.preprocessor import create_preprocessor
from par_runtime.pipeline.recognizer import Recognizer

__all__ = [
    "AppearanceRefiner",
    "Detections",
    "Model",
    "PersonTracker",
    "Recognizer",
    "create_detector",
    "create_preprocessor",
    "describe_boxes",
    "estimate_bodies",
]
