"""Clips with one class per frame, which are the training data of 3DMesh-GAR's classifier."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from par_runtime.core import Array, InputError
from par_runtime.sources import Source, get_natural_sort_key
from par_train.datasets.media_files import is_image, is_video, list_directory
from par_train.schema import MAX_FPS, collect_canonical_names, normalize_class_name

TEST_CLIP_INTERVAL = 5  # Without a `test` directory, every fifth clip of a class is a test clip.
MIN_CLASSES = 2
MIN_FRAME_INTERVAL_SECONDS = 0.99 / MAX_FPS  # The margin allows for rounded timestamps.
_UNSUPPORTED_SPLITS = ("val", "valid", "validation")
_MAX_REPORTED_PATHS = 5

logger = logging.getLogger(__name__)


class Segment(NamedTuple):
    path: Path  # a video, an image or a directory of frames
    start_time: float
    class_name: str


@dataclass(frozen=True)
class ClassificationClip:
    split: str  # "train" or "test"
    segments: list[Segment]

    def read_frames(self) -> Iterator[tuple[Array, float, str]]:
        """Yield each frame's image, time and class name, at no more than `MAX_FPS`."""
        for path, start_time, class_name in self.segments:
            next_time = 0.0
            with closing(Source(path).read_frames()) as frames:
                for frame in frames:
                    if frame.time >= next_time:
                        next_time = frame.time + MIN_FRAME_INTERVAL_SECONDS
                        yield frame.image, start_time + frame.time, class_name


def _list_in_natural_order(directory: Path) -> list[Path]:
    return sorted(list_directory(directory), key=get_natural_sort_key)


def _list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in _list_in_natural_order(directory) if path.is_dir()]


def _is_clip(path: Path) -> bool:
    if path.is_dir():
        return any(map(is_image, list_directory(path)))
    return is_image(path) or is_video(path)


def _list_clips(class_directory: Path) -> list[Path]:
    return list(filter(_is_clip, _list_in_natural_order(class_directory)))


def _list_class_directories(directory: Path) -> dict[str, list[Path]]:
    """Return the class directories by split. "test" is a key only if that directory exists."""
    subdirectories = _list_subdirectories(directory)
    path_by_name = {path.name.lower(): path for path in subdirectories}
    for name in _UNSUPPORTED_SPLITS:
        if name in path_by_name:
            raise InputError(
                f"{path_by_name[name]}: the splits are `train` and `test`; rename or move it"
            )
    split_roots = {name: path_by_name[name] for name in ("train", "test") if name in path_by_name}
    other_directories = [path for path in subdirectories if path not in split_roots.values()]
    if "train" in split_roots:
        for path in filter(_list_clips, other_directories):
            raise InputError(f"{path}: its clips are in no split; move it into `train` or `test`")
    directories_by_split = {"train": other_directories}
    for split, root in split_roots.items():
        directories_by_split[split] = _list_subdirectories(root)
    return directories_by_split


def _warn_of_ignored_paths(class_directories: list[Path]) -> None:
    paths = [path for directory in class_directories for path in list_directory(directory)]
    ignored_paths = [str(path) for path in paths if not _is_clip(path)]
    if ignored_paths:
        logger.warning(
            "ignoring %d entries that are not a video, an image or a directory of frames: %s",
            len(ignored_paths),
            ", ".join(ignored_paths[:_MAX_REPORTED_PATHS]),
        )


def read_class_directories(directory: Path) -> list[ClassificationClip]:
    """Read `directory`/CLASS/CLIP, where a clip is a video, a directory of frames or one image.

    The class directories may be inside `train`, and those inside `test` are the test split.
    The result is empty if fewer than `MIN_CLASSES` classes have clips.
    """
    directories_by_split = _list_class_directories(directory)
    all_directories = [path for paths in directories_by_split.values() for path in paths]
    canonical_names = collect_canonical_names(path.name for path in all_directories)
    has_test_directory = "test" in directories_by_split
    clips = []
    for split, class_directories in directories_by_split.items():
        for class_directory in class_directories:
            class_name = canonical_names[normalize_class_name(class_directory.name)]
            for number, path in enumerate(_list_clips(class_directory), start=1):
                is_test_clip = not has_test_directory and number % TEST_CLIP_INTERVAL == 0
                segment = Segment(path, 0.0, class_name)
                clips.append(ClassificationClip("test" if is_test_clip else split, [segment]))
    if len({clip.segments[0].class_name for clip in clips}) < MIN_CLASSES:
        return []
    _warn_of_ignored_paths(all_directories)
    return clips
