"""Readers for videos, images, cameras, streams and box files."""

from par_runtime.sources.camera import CameraMode
from par_runtime.sources.images import IMAGE_SUFFIXES, get_natural_sort_key, list_images, read_image
from par_runtime.sources.live_reader import POLL_INTERVAL_SECONDS
from par_runtime.sources.mot import EMPTY_PERSON_BOXES, read_mot
from par_runtime.sources.source import (
    DEFAULT_TIMEOUT_SECONDS,
    DEMO_VIDEO,
    IMAGE_SEQUENCE_FPS,
    Frame,
    Source,
    read_frames,
)
from par_runtime.sources.tables import detect_delimiter, read_lines, read_rows, split_fields

__all__ = [
    "DEFAULT_TIMEOUT_SECONDS",
    "DEMO_VIDEO",
    "EMPTY_PERSON_BOXES",
    "IMAGE_SEQUENCE_FPS",
    "IMAGE_SUFFIXES",
    "POLL_INTERVAL_SECONDS",
    "CameraMode",
    "Frame",
    "Source",
    "detect_delimiter",
    "get_natural_sort_key",
    "list_images",
    "read_frames",
    "read_image",
    "read_lines",
    "read_mot",
    "read_rows",
    "split_fields",
]
