"""Animated PNG and WebP files, and multi-page TIFF files."""

import os
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import av
import cv2
import numpy as np

from par_runtime.core import Array, SourceError, get_frame_size_error, get_image_size
from par_runtime.sources.containers import SIZE_LIMIT_OPTIONS, describe_ffmpeg_error
from par_runtime.sources.frame_converter import FrameConverter
from par_runtime.sources.images import read_image
from par_runtime.sources.pixel_range import PixelRangeConverter

_ANIMATION_SUFFIXES = (".png", ".webp")
_MULTI_FRAME_SUFFIXES = (*_ANIMATION_SUFFIXES, ".tif", ".tiff")


def _count_pages(path: Path) -> int:
    """Return 1 for an unreadable file too, so that `read_image` reports it in sequence."""
    if path.suffix.lower() not in _MULTI_FRAME_SUFFIXES or not path.is_file():
        return 1
    log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        with path.open("rb") as file:  # OpenCV accepts only UTF-8 file names.
            name = f"/dev/fd/{file.fileno()}" if _is_not_utf8(path) else str(path)
            return max(cv2.imcount(name), 1)
    except OSError, cv2.error:
        return 1
    finally:
        cv2.utils.logging.setLogLevel(log_level)


def _is_not_utf8(path: Path) -> bool:
    return os.fsencode(path).decode(errors="replace") != str(path)


def is_animation(path: Path) -> bool:
    """Return whether `path` is an animated PNG or WebP file, which has timestamps like a video."""
    return path.suffix.lower() in _ANIMATION_SUFFIXES and _count_pages(path) > 1


def list_pages(paths: list[Path]) -> list[Path]:
    """Return `paths` with each file repeated once for each of its pages or frames."""
    return [path for path in paths for _ in range(_count_pages(path))]


def _read_page(path: Path, page_index: int, converter: PixelRangeConverter) -> Array:
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    try:
        encoded_image = np.memmap(path, np.uint8, "r")
        _, pages = cv2.imdecodemulti(encoded_image, flags, range=(page_index, page_index + 1))
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from error
    except cv2.error:
        pages = ()
    if not pages:
        raise SourceError(f"{path}: page {page_index + 1} is not a readable image")
    if size_error := get_frame_size_error(get_image_size(pages[0])):
        raise SourceError(f"{path}: {size_error}")
    return converter.convert_image(pages[0])


def _read_animation(path: Path) -> Iterator[Array]:
    converter = FrameConverter(thread_count=1, pinned=False)
    try:
        with av.open(path, "r", options=dict(SIZE_LIMIT_OPTIONS)) as container:
            for frame in container.decode(video=0):
                yield converter.convert_frame(frame, frame.width)
    except av.FFmpegError as error:
        reason = describe_ffmpeg_error(error)
        raise SourceError(f"{path}: not a readable animation ({reason})") from None


def read_pages(page_paths: list[Path]) -> Iterator[Array]:
    """Yield the BGR uint8 image of each entry of `page_paths`, a result of `list_pages`."""
    converter = PixelRangeConverter()
    for path, entries in groupby(page_paths):
        page_count = len(list(entries))
        if page_count > 1 and path.suffix.lower() in _ANIMATION_SUFFIXES:
            yield from islice(_read_animation(path), page_count)
            continue
        yield read_image(path, converter)
        for page_index in range(1, page_count):
            yield _read_page(path, page_index, converter)
