"""Conversion of source frames to network inputs."""

from par_runtime.preprocessing.crops import compute_crop_windows, crop_people, crop_region
from par_runtime.preprocessing.downscaled_view import (
    MIN_LARGE_AREA,
    DownscaledView,
    create_downscaled_view,
)
from par_runtime.preprocessing.letterbox import Letterbox, Thumbnail
from par_runtime.preprocessing.tiling import TileGrid

__all__ = [
    "MIN_LARGE_AREA",
    "DownscaledView",
    "Letterbox",
    "Thumbnail",
    "TileGrid",
    "compute_crop_windows",
    "create_downscaled_view",
    "crop_people",
    "crop_region",
]
