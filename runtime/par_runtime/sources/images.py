"""Listing and reading image files."""

import re
from pathlib import Path

import cv2
import imagesize
import numpy as np

from par_runtime.core import Array, SourceError, get_frame_size_error, is_out_of_memory
from par_runtime.sources.pixel_range import PixelRangeConverter

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}


def get_natural_sort_key(path: Path) -> list[tuple[str, int]]:
    """Return a key that compares runs of digits as integers, so that 2 sorts before 10."""
    name = str(path.with_suffix("")).lower()
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def _is_image_file(path: Path) -> bool:
    is_hidden = path.name.startswith(".")
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_hidden and not path.is_dir()


def list_images(directory: Path, recursive: bool = False) -> list[Path]:
    """Return the image files in `directory` in natural order, excluding hidden files."""
    pattern = "**/*" if recursive else "*"
    paths = sorted(filter(_is_image_file, directory.glob(pattern)))  # breaks the key's ties
    if not paths:
        raise SourceError(f"{directory}: no images in this directory")
    return sorted(paths, key=get_natural_sort_key)


def read_image(path: Path, converter: PixelRangeConverter | None = None) -> Array:
    """Return the image at `path` as BGR uint8, with its EXIF orientation applied.

    The images of a sequence share a `converter`, so that 16-bit ones do not flicker.
    """
    try:
        with path.open("rb") as file:
            size = imagesize.get(file)
        if size_error := get_frame_size_error(size):
            raise SourceError(f"{path}: {size_error}")
        encoded_image = np.fromfile(path, np.uint8)
        image = cv2.imdecode(encoded_image, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from error
    except cv2.error as error:
        if is_out_of_memory(error):
            raise SourceError(f"{path}: out of memory while decoding it") from error
        image = None
    if image is None:
        raise SourceError(f"{path}: not a readable image")
    return (converter or PixelRangeConverter()).convert_image(image)
