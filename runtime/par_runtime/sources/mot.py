"""Box files: MOT's frame (from 1), id, left, top, width, height and score, or named columns."""

import logging
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from par_runtime.core import UNCONFIRMED_ID, Array, InputError, PersonBoxes, validate_person_boxes
from par_runtime.sources.box_columns import AXES, MOT_COLUMNS, ColumnIndices, find_box_columns
from par_runtime.sources.tables import Table, parse_number, read_delimited_file

log = logging.getLogger(__name__)

EMPTY_PERSON_BOXES = PersonBoxes(np.zeros((0, 4)), [], np.zeros(0))

_MISSING_SCORE = -1
_DEFAULT_SCORE = 1.0
_MISSING_FIELDS = ("", "nan", "na", "none", "null")
_UNSPECIFIED_CLASSES = ("", "-1")
_PERSON_CLASSES = ("person", "persons", "people", "pedestrian", "human", "man", "woman", "child")
_COORDINATE_DECIMALS = 6


def read_mot(path: Path) -> dict[int, PersonBoxes]:
    """Return the people's boxes by frame index, from 0. In a file without ids, `ids` is None."""
    table = read_delimited_file(path, len(MOT_COLUMNS))
    columns = find_box_columns(table)
    frame_indices = _parse_frame_indices(table, columns)
    ids = _parse_column(table, columns, "id", default=UNCONFIRMED_ID)
    (left, right), (top, bottom) = (_parse_axis(table, columns, *axis) for axis in AXES)
    boxes = np.column_stack([left, top, right, bottom]).round(_COORDINATE_DECIMALS)
    scores = _parse_column(table, columns, "score", default=_MISSING_SCORE)
    scores[scores == _MISSING_SCORE] = _DEFAULT_SCORE
    has_ids = bool((ids != UNCONFIRMED_ID).any())
    is_included = _select_people(table, columns)
    is_included &= _parse_column(table, columns, "consider", default=1) != 0
    is_included &= _parse_column(table, columns, "ignore", default=0) == 0
    if has_ids and set(scores) == {0, 1}:  # Ground truth has a flag instead of a score.
        is_included &= scores != 0

    rows_by_frame: dict[int, list[int]] = defaultdict(list)
    for row_index in np.flatnonzero(is_included).tolist():
        rows_by_frame[frame_indices[row_index]].append(row_index)
    if not rows_by_frame:
        raise InputError(f"{path}: every row of a person is flagged as ignored")
    boxes_by_frame = {}
    for frame_index, rows in rows_by_frame.items():
        frame_ids = ids[rows] if has_ids else None
        try:
            people = validate_person_boxes(boxes[rows], frame_ids, scores[rows])
        except InputError as error:
            raise InputError(f"{path}, frame {frame_index + 1}: {error}") from error
        boxes_by_frame[frame_index] = people
    return boxes_by_frame


def _parse_column(
    table: Table, columns: ColumnIndices, column: str, default: float | None = None
) -> Array:
    """Return the values of `column`. With a `default`, the column and its fields are optional."""
    if column not in columns:
        return np.full(len(table.rows), default, np.float64)
    index = columns[column]
    values = []
    for row in table.rows:
        is_missing = default is not None and row.get_field(index).lower() in _MISSING_FIELDS
        values.append(default if is_missing else table.parse_field(row, column, index))
    return np.array(values, np.float64)


def _parse_frame_indices(table: Table, columns: ColumnIndices) -> list[int]:
    frame_numbers = _parse_column(table, columns, "frame").tolist()
    for row, frame_number in zip(table.rows, frame_numbers, strict=True):
        if frame_number < 1 or not frame_number.is_integer():
            hint = "; add 1 to frames that are counted from 0" if frame_number == 0 else ""
            raise InputError(
                f"{table.path}, line {row.line_number}: frame must be an integer of at least 1, "
                f"not {frame_number:g}{hint}"
            )
    return [int(frame_number) - 1 for frame_number in frame_numbers]


def _parse_axis(
    table: Table, columns: ColumnIndices, start: str, centre: str, end: str, size: str
) -> tuple[Array, Array]:
    """Return the boxes' low and high coordinates on one axis. The strings are column names."""
    if start in columns and end in columns:
        return _parse_column(table, columns, start), _parse_column(table, columns, end)
    sizes = _parse_column(table, columns, size)
    if start in columns:
        starts = _parse_column(table, columns, start)
    else:
        starts = _parse_column(table, columns, centre) - sizes / 2
    return starts, starts + sizes


def _normalize_class(field: str) -> str:
    number = parse_number(field)
    return f"{number:g}" if math.isfinite(number) else field.lower()


def _select_people(table: Table, columns: ColumnIndices) -> Array:
    """Return a mask of the rows whose class is a person or unspecified.

    A person is the first class: 0 for YOLO's detectors, and 1 for MOT and COCO, which have no 0.
    """
    if "class" not in columns:
        return np.ones(len(table.rows), bool)
    classes = [_normalize_class(row.get_field(columns["class"])) for row in table.rows]
    person_classes = {*_PERSON_CLASSES, *_UNSPECIFIED_CLASSES, "0" if "0" in classes else "1"}
    is_person = np.array([name in person_classes for name in classes])
    other_classes = ", ".join(sorted(set(classes) - person_classes))
    if not is_person.any():
        raise InputError(
            f"{table.path}: no row is of a person; the classes are {other_classes}, "
            "and a person is 0, 1 or 'person'"
        )
    if other_classes:
        message = "%s: skipping %d rows of classes that are not people: %s"
        log.warning(message, table.path, (~is_person).sum(), other_classes)
    return is_person
