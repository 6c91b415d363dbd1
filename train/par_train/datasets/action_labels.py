"""Partial action labels for the people in images, from two tables beside a COCO file.

A label vector has a value for each of `VISUAL_ACTIONS`: 1, 0, or NaN for unknown.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from par_runtime.core import Array, InputError
from par_runtime.sources import detect_delimiter, read_lines, split_fields
from par_train.schema import VISUAL_ACTIONS, VISUAL_POSTURES, normalize_class_name

# The 15 classes of the action images: those that are a visual action, and the others.
ACTION_BY_IMAGE_CLASS = {
    "sitting": "sitting",
    "cycling": "cycling",
    "running": "running",
    "sleeping": "lying",
    "calling": "talking on the phone",
    "eating": "eating sth",
    "using_laptop": "typing",
}
_STANDING_CLASSES = ("dancing", "fighting")
_STATIONARY_CLASSES = (
    "clapping",
    "drinking",
    "hugging",
    "laughing",
    "listening_to_music",
    "texting",
)
_IMAGE_CLASSES = {*ACTION_BY_IMAGE_CLASS, *_STANDING_CLASSES, *_STATIONARY_CLASSES}
_HOLDING_BY_IMAGE_CLASS = {
    **dict.fromkeys(("calling", "drinking", "texting"), 1),
    **dict.fromkeys(("clapping", "cycling", "hugging", "running", "sleeping", "using_laptop"), 0),
    **dict.fromkeys(_STANDING_CLASSES, 0),
}
_STATIONARY_POSTURES = ("standing", "sitting", "lying")
_POSTURE_COLUMNS = slice(len(VISUAL_POSTURES))
_LABEL_BY_FIELD = {"": np.nan, "0": 0, "1": 1, "0.0": 0, "1.0": 1}


class PersonRow(NamedTuple):
    """A row of `people.csv`."""

    location: str  # the file and line, for errors
    file_name: str
    annotation_id: str
    labels: Array


def infer_action_labels(image_class: str | None) -> Array:
    """Return the labels that `image_class` implies for the image's largest person."""
    if image_class is None or image_class not in _IMAGE_CLASSES:
        return np.full(len(VISUAL_ACTIONS), np.nan, np.float32)
    labels: dict[str, float] = dict.fromkeys(VISUAL_ACTIONS, 0)
    action = ACTION_BY_IMAGE_CLASS.get(image_class)
    if action not in VISUAL_POSTURES:
        postures = ("standing",) if image_class in _STANDING_CLASSES else _STATIONARY_POSTURES
        labels |= dict.fromkeys(postures, np.nan)
    labels["holding sth"] = _HOLDING_BY_IMAGE_CLASS.get(image_class, np.nan)
    if action:
        labels[action] = 1
    return np.array([labels[name] for name in VISUAL_ACTIONS], np.float32)


def merge_action_labels(image_labels: Array, person_labels: Array) -> Array:
    """`person_labels` take precedence where known, and for every posture if they label any."""
    is_labelled = ~np.isnan(person_labels)
    is_labelled[_POSTURE_COLUMNS] = is_labelled[_POSTURE_COLUMNS].any()
    return np.where(is_labelled, person_labels, image_labels)


def _read_header(
    path: Path, lines: Iterator[tuple[int, str]], required_columns: Sequence[str]
) -> tuple[list[str], str]:
    """Consume `lines` up to the header. Return its normalized column names, and its delimiter."""
    for _, line in lines:
        delimiter = detect_delimiter(line)
        columns = [normalize_class_name(field.strip()) for field in split_fields(line, delimiter)]
        if set(required_columns) <= set(columns):
            return columns, delimiter
    raise InputError(f"{path}: expected a header with {','.join(required_columns)}")


def _read_rows(path: Path, required_columns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's location and its fields by column. A missing file has no rows."""
    if not path.exists():
        return
    lines = read_lines(path)
    columns, delimiter = _read_header(path, lines, required_columns)
    for line_number, line in lines:
        location = f"{path}, line {line_number}"
        fields = (field.strip() for field in split_fields(line, delimiter))
        row = dict(zip(columns, fields, strict=False))
        if all(row.get(column) for column in required_columns):
            yield location, row
        elif any(row.values()):
            raise InputError(f"{location}: expected {','.join(required_columns)}")


def read_image_classes(directory: Path) -> dict[str, str]:
    """Return each image's class by file name, from `actions.csv`."""
    rows = _read_rows(directory / "actions.csv", ("filename", "label"))
    return {row["filename"]: normalize_class_name(row["label"]) for _, row in rows}


def _parse_labels(location: str, fields: dict[str, str]) -> Array:
    for name, field in fields.items():
        if field and name not in VISUAL_ACTIONS:
            raise InputError(f"{location}: {name!r} is none of {', '.join(VISUAL_ACTIONS)}")
        if field not in _LABEL_BY_FIELD:
            raise InputError(f"{location}: {name} must be 1, 0 or empty, not {field!r}")
    labels = np.array(
        [_LABEL_BY_FIELD[fields.get(name, "")] for name in VISUAL_ACTIONS], np.float32
    )
    postures = labels[_POSTURE_COLUMNS]
    if (postures == 1).sum() > 1 or (postures == 0).all():
        raise InputError(
            f"{location}: exactly one of {', '.join(VISUAL_POSTURES)} must be possible"
        )
    if (postures == 1).any():
        postures[postures != 1] = 0
    return labels


def read_person_labels(directory: Path) -> list[PersonRow]:
    """Return the rows of `people.csv`."""
    rows = []
    for location, fields in _read_rows(directory / "people.csv", ("filename", "annotation")):
        file_name = fields.pop("filename")
        annotation_id = fields.pop("annotation")
        rows.append(PersonRow(location, file_name, annotation_id, _parse_labels(location, fields)))
    return rows
