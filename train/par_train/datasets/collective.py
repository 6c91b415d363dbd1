"""The Collective Activity clips: in their original layout, and with Social-CAD's annotations."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from par_runtime.core import Array, InputError, Size, get_image_size
from par_runtime.sources import read_image
from par_runtime.tracking import Tracker
from par_train.datasets.class_directories import ClassificationClip, Segment
from par_train.datasets.tables import NON_NEGATIVE_RANGE, BoxRow, extract_boxes, read_box_table
from par_train.schema import (
    COLLECTIVE_CLASSES,
    POSTURE_CLASSES,
    AnnotatedFrame,
    Clip,
    create_unknown_labels,
    encode_one_hot,
)

COLLECTIVE_TERMS = "Collective Activity (Choi et al. 2009): none stated"
SOCIAL_CAD_TERMS = f"Social-CAD (Ehsanpour et al. 2020), on {COLLECTIVE_TERMS}"
COLLECTIVE_ANNOTATION_GLOB = "seq*/annotations.txt"
SOCIAL_CAD_ANNOTATION_GLOB = "*_annotations.txt"

# The literature's test clips, then every fifth clip of the extended data set.
TEST_CLIP_NUMBERS = {*range(5, 12), 15, 16, 25, 28, 29, *range(45, 100, 5)}
WIDESCREEN_CLIP_NUMBERS = {15, *range(20, 25)}
DEFAULT_FRAME_SIZE = (720, 480)
WIDESCREEN_FRAME_SIZE = (800, 450)
FPS = 30
KEYFRAME_INTERVAL = 10  # Frames 1, 11, 21 and so on are annotated and scored.


class _Action(NamedTuple):
    name: str | None
    collective_class: str | None = None  # one of `COLLECTIVE_CLASSES`
    posture: str | None = None  # one of `_POSTURES`


_POSTURES = POSTURE_CLASSES["actions"]
_NO_ACTION_ID = 1
_ACTIONS_BY_ID = {
    _NO_ACTION_ID: _Action(None),
    2: _Action("crossing", "moving", "walking"),
    3: _Action("waiting", "waiting", "standing"),
    4: _Action("queueing", "queueing", "standing"),
    5: _Action("walking", "moving", "walking"),
    6: _Action("talking", "talking", "standing"),
    7: _Action("dancing"),  # This and the next are in the extended data set, from clip 45.
    8: _Action("jogging"),
}

_COLLECTIVE_COLUMNS = ("frame", "x1", "y1", "width", "height", "action")
_COLLECTIVE_RANGES = {"frame": NON_NEGATIVE_RANGE, "action": range(1, len(_ACTIONS_BY_ID) + 1)}
_SOCIAL_CAD_COLUMNS = ("frame", "x1", "y1", "x2", "y2", "action", "activity", "track", "group")
_SOCIAL_CAD_RANGES = _COLLECTIVE_RANGES | {
    "activity": range(len(_ACTIONS_BY_ID)),  # the action ids, but counted from 0
    "track": NON_NEGATIVE_RANGE,
}

RowsByFrame = dict[int, list[BoxRow]]


def _group_rows_by_frame(rows: Iterable[BoxRow]) -> RowsByFrame:
    rows_by_frame = defaultdict(list)
    for row in rows:
        rows_by_frame[int(row["frame"])].append(row)
    return dict(sorted(rows_by_frame.items()))


def _find_majority_action(rows: list[BoxRow]) -> _Action:
    """Return the most frequent action among the annotated people. The lowest id wins a tie."""
    action_ids = [int(row["action"]) for row in rows if row["action"] != _NO_ACTION_ID]
    majority_id = max(sorted(action_ids), key=action_ids.count, default=_NO_ACTION_ID)
    return _ACTIONS_BY_ID[majority_id]


def _encode_postures(actions: list[_Action]) -> Array:
    indices = [_POSTURES.index(action.posture) if action.posture else -1 for action in actions]
    return encode_one_hot(indices, len(_POSTURES))


def _encode_collective_class(action: _Action) -> Array:
    return np.array([name == action.collective_class for name in COLLECTIVE_CLASSES], np.float32)


def _find_image(directory: Path, clip_number: int, frame_number: int) -> Path | None:
    path = directory / f"seq{clip_number:02}" / f"frame{frame_number:04}.jpg"
    return path if path.exists() else None


def _get_split(clip_number: int) -> str:
    return "test" if clip_number in TEST_CLIP_NUMBERS else "train"


def _get_frame_size(clip_number: int, first_frame: AnnotatedFrame) -> Size:
    if isinstance(first_frame.image_source, Path):
        return get_image_size(read_image(first_frame.image_source))
    return WIDESCREEN_FRAME_SIZE if clip_number in WIDESCREEN_CLIP_NUMBERS else DEFAULT_FRAME_SIZE


def _build_frame(frame_number: int, rows: list[BoxRow], image_path: Path | None) -> AnnotatedFrame:
    actions = [_ACTIONS_BY_ID[int(row["action"])] for row in rows]
    activities = [_ACTIONS_BY_ID[int(row.get("activity", 0)) + 1] for row in rows]
    return AnnotatedFrame(
        time=frame_number / FPS,
        ids=np.array([row["track"] for row in rows], int),
        boxes=extract_boxes(rows),
        group=np.array([row.get("group", np.nan) for row in rows]),
        actions=_encode_postures(actions),
        activities=_encode_postures(activities),
        votes=np.array([_encode_collective_class(action) for action in actions]),
        scene=create_unknown_labels(0),
        collective=_encode_collective_class(_find_majority_action(rows)),
        image_source=image_path,
    )


def _build_clip(directory: Path, clip_number: int, rows_by_frame: RowsByFrame) -> Clip:
    frames = [
        _build_frame(frame_number, rows, _find_image(directory, clip_number, frame_number))
        for frame_number, rows in rows_by_frame.items()
    ]
    return Clip(
        name=f"collective-{clip_number}",
        split=_get_split(clip_number),
        size=_get_frame_size(clip_number, frames[0]),
        panorama=False,
        frames=frames,
        classes=POSTURE_CLASSES,
        derived_heads=("actions", "activities"),
    )


def _sort_by_clip_number(paths: Iterable[Path], name_pattern: str) -> list[tuple[int, Path]]:
    """Return (clip number, path) pairs. The first group of `name_pattern` is the number."""
    numbered_paths = []
    for path in paths:
        match = re.fullmatch(name_pattern, path.name)
        if match is None:
            raise InputError(f"{path}: its name does not contain a clip number")
        numbered_paths.append((int(match[1]), path))
    return sorted(numbered_paths)


def _drop_repeated_tracks(rows: list[BoxRow]) -> list[BoxRow]:
    """Keep each track's first row, at the index of its last. Social-CAD has one such repeat."""
    row_by_track = {row["track"]: row for row in reversed(rows)}
    return list(reversed(row_by_track.values()))


def read_social_cad(directory: Path) -> list[Clip]:
    """Read Social-CAD, with images if Collective Activity's `seqNN` are in `directory` too."""
    paths = directory.glob(SOCIAL_CAD_ANNOTATION_GLOB)
    clips = []
    for clip_number, path in _sort_by_clip_number(paths, r"(\d+)_annotations\.txt"):
        table = read_box_table(path, _SOCIAL_CAD_COLUMNS, _SOCIAL_CAD_RANGES)
        rows_by_frame = {
            frame_number: _drop_repeated_tracks(rows)
            for frame_number, rows in _group_rows_by_frame(table).items()
        }
        clips.append(_build_clip(directory, clip_number, rows_by_frame))
    return clips


def _read_sequences(directory: Path) -> Iterator[tuple[int, RowsByFrame]]:
    """Yield the clip number and the annotations of each `seqNN` in `directory`."""
    paths = [path.parent for path in directory.glob(COLLECTIVE_ANNOTATION_GLOB)]
    for clip_number, path in _sort_by_clip_number(paths, r"seq(\d+)"):
        table = read_box_table(path / "annotations.txt", _COLLECTIVE_COLUMNS, _COLLECTIVE_RANGES)
        yield clip_number, _group_rows_by_frame(table)


def _select_keyframes(rows_by_frame: RowsByFrame) -> RowsByFrame:
    """Return the keyframes, or all frames if the file has no keyframe."""
    keyframes = {
        frame_number: rows
        for frame_number, rows in rows_by_frame.items()
        if frame_number % KEYFRAME_INTERVAL == 1
    }
    return keyframes or rows_by_frame


def _assign_track_ids(rows_by_frame: RowsByFrame) -> None:
    tracker = Tracker()
    for frame_number, rows in rows_by_frame.items():
        track_ids = tracker.identify(extract_boxes(rows), frame_number / FPS)
        for row, track_id in zip(rows, track_ids, strict=True):
            row["track"] = track_id


def read_collective(directory: Path) -> list[Clip]:
    """Read Collective Activity. It has no groups, and the runtime's tracker supplies the ids."""
    clips = []
    for clip_number, rows_by_frame in _read_sequences(directory):
        _assign_track_ids(rows_by_frame)
        clips.append(_build_clip(directory, clip_number, _select_keyframes(rows_by_frame)))
    return clips


def read_collective_classification_clips(
    directory: Path, merge_moving: bool
) -> list[ClassificationClip]:
    """Return the keyframes that have an image and a class.

    With `merge_moving`, crossing and walking are the one class "moving".
    """
    clips = []
    for clip_number, rows_by_frame in _read_sequences(directory):
        segments = []
        for frame_number, rows in _select_keyframes(rows_by_frame).items():
            action = _find_majority_action(rows)
            image_path = _find_image(directory, clip_number, frame_number)
            if action.name and image_path:
                is_merged = merge_moving and action.collective_class == "moving"
                class_name = "moving" if is_merged else action.name
                segments.append(Segment(image_path, frame_number / FPS, class_name))
        if segments:
            clips.append(ClassificationClip(_get_split(clip_number), segments))
    return clips
