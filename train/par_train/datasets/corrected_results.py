"""Users' data sets: the JSON Lines that `par-run` wrote, with corrections, beside the videos."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from par_runtime.bundle import HEADS
from par_runtime.core import Array, InputError
from par_runtime.sources import read_lines
from par_train.datasets.corrected_frames import ClassNames, CorrectedFrame, parse_corrected_frame
from par_train.datasets.media_files import (
    find_source_file,
    find_video,
    is_image,
    is_test_directory,
    parse_source_path,
)
from par_train.schema import (
    AnnotatedFrame,
    Clip,
    collect_canonical_names,
    create_unknown_labels,
    find_class_indices,
)

MAX_CLASSES = 1000  # per head

logger = logging.getLogger(__name__)


def _get_video_name(frame: CorrectedFrame) -> str | None:
    if frame.source is None:
        return None
    source_path = parse_source_path(frame.source)
    return None if is_image(source_path) else source_path.name


def _validate_sequence(previous: CorrectedFrame, frame: CorrectedFrame) -> None:
    """Raise `InputError` unless `frame` can follow `previous` in one video."""
    if frame.index <= previous.index or frame.time < previous.time:
        raise InputError("frames must be in order, and each file must describe one video")
    if frame.size != previous.size:
        raise InputError(f"'size' changes from {previous.size} to {frame.size}")
    video_names = {_get_video_name(previous), _get_video_name(frame)} - {None}
    if len(video_names) > 1:
        raise InputError(
            f"'source' changes from {previous.source!r} to {frame.source!r}; "
            "each file must describe one video"
        )


def _read_frames(path: Path) -> list[CorrectedFrame]:
    frames: list[CorrectedFrame] = []
    line_numbers_by_warning = defaultdict(list)
    for line_number, line in read_lines(path):
        try:
            frame = parse_corrected_frame(line)
            if frames:
                _validate_sequence(frames[-1], frame)
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
        frames.append(frame)
        for warning in frame.warnings:
            line_numbers_by_warning[warning].append(line_number)
    if not any(len(frame.people.boxes) for frame in frames):
        raise InputError(f"{path}: it contains no people")
    for warning, line_numbers in line_numbers_by_warning.items():
        logger.warning(
            "%s, line %d (%d in total): %s", path, line_numbers[0], len(line_numbers), warning
        )
    return frames


def _collect_class_names(frames: Iterable[CorrectedFrame], head: str) -> tuple[str, ...]:
    """Return the first spelling of each class of `head`, in order of first occurrence."""
    labels = (names for frame in frames for names in frame.labels[head] if names)
    canonical_names = collect_canonical_names(name for names in labels for name in names)
    if len(canonical_names) > MAX_CLASSES:
        raise InputError(
            f"{len(canonical_names)} different {head} labels; the limit is {MAX_CLASSES}"
        )
    return tuple(canonical_names.values())


def _encode_labels(labels: list[ClassNames], column_by_name: dict[str, int], width: int) -> Array:
    """Return a multi-hot matrix [len(labels), width], with a row of NaN for each None."""
    matrix = create_unknown_labels(len(labels), width)
    for row, names in zip(matrix, labels, strict=True):
        if names is not None:
            row[:] = 0
            row[[column_by_name[name] for name in names]] = 1
    return matrix


def _encode_head(
    frames: list[CorrectedFrame], head: str, class_names: tuple[str, ...]
) -> list[Array]:
    """Return each frame's label matrix for `head`, with a column for each of `class_names`."""
    labels = [frame.labels[head] for frame in frames]
    spellings = list({name for rows in labels for names in rows for name in names or ()})
    column_by_name = dict(zip(spellings, find_class_indices(spellings, class_names), strict=True))
    return [_encode_labels(rows, column_by_name, len(class_names)) for rows in labels]


def _build_annotated_frame(
    frame: CorrectedFrame, labels: dict[str, Array], image_source: Path | int | None
) -> AnnotatedFrame:
    people = frame.people
    person_count = len(people.boxes)
    collective = np.nan_to_num(labels["collective"])
    return AnnotatedFrame(
        time=frame.time,
        ids=np.array(people.ids, np.int64),
        boxes=people.boxes,
        group=create_unknown_labels(person_count) if people.clusters is None else people.clusters,
        actions=labels["actions"],
        activities=labels["activities"],
        votes=collective.repeat(person_count, 0),
        scene=labels["global"][0],
        collective=collective[0],
        image_source=image_source,
    )


def _find_image_sources(
    path: Path, frames: list[CorrectedFrame]
) -> tuple[Path | None, list[Path | int | None]]:
    """Return the video of the results at `path`, if any, and each frame's image file or index."""
    source = next((frame.source for frame in frames if frame.source), None)
    if source and is_image(parse_source_path(source)):
        return None, [find_source_file(frame.source, path) for frame in frames]
    video = find_video(source, path)
    return video, [frame.index if video else None for frame in frames]


def _build_clip(
    path: Path, frames: list[CorrectedFrame], split: str, classes: dict[str, tuple[str, ...]]
) -> Clip:
    video, image_sources = _find_image_sources(path, frames)
    matrices = {head: _encode_head(frames, head, classes[head]) for head in HEADS}
    annotated_frames = []
    for index, frame in enumerate(frames):
        labels = {head: matrices[head][index] for head in HEADS}
        annotated_frames.append(_build_annotated_frame(frame, labels, image_sources[index]))
    return Clip(
        name=str(path),
        split=split,
        size=frames[0].size,
        panorama=any(frame.is_panorama for frame in frames),
        frames=annotated_frames,
        classes=classes,
        video=video,
        is_user_data=True,
    )


def _read_split(paths: list[Path], split: str) -> list[Clip]:
    frames_by_path = {path: _read_frames(path) for path in paths}
    all_frames = [frame for frames in frames_by_path.values() for frame in frames]
    classes = {head: _collect_class_names(all_frames, head) for head in HEADS}
    return [_build_clip(path, frames, split, classes) for path, frames in frames_by_path.items()]


def _reject_shared_videos(clips: list[Clip]) -> None:
    clip_name_by_video: dict[Path, str] = {}
    for clip in clips:
        if clip.video is None:
            continue
        first_name = clip_name_by_video.setdefault(clip.video, clip.name)
        if first_name != clip.name:
            raise InputError(f"{first_name} and {clip.name} both label {clip.video}; keep one")


def read_corrected_results(paths: list[Path]) -> list[Clip]:
    """Return one clip for each JSON Lines file in `paths`.

    Files in a directory named `test` are the test split. The files of a split share one set of
    classes, so a class that one file names is a negative wherever another file's labels omit it.
    """
    train_paths = [path for path in paths if not is_test_directory(path.parent)]
    test_paths = [path for path in paths if is_test_directory(path.parent)]
    clips = _read_split(train_paths, "train") + _read_split(test_paths, "test")
    _reject_shared_videos(clips)
    return clips
