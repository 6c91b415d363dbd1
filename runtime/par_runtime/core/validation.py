"""Validation of the arguments of a `Recognizer`."""

import operator
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, isfinite
from cython.cimports.par_runtime.core.buffers import InDoubleMatrix, InDoubleVector
from numpy.typing import ArrayLike

from par_runtime.core.errors import InputError
from par_runtime.core.gpu_image import Image
from par_runtime.core.limits import MAX_PEOPLE, get_frame_size_error
from par_runtime.core.types import Array, Size

GroupMembers = Iterable[Iterable[int]]
MAX_COORDINATE = cython.declare(cython.double, 1e7)  # pixels
MAX_TIME = cython.declare(cython.double, 1e11)  # Unix time in milliseconds passed this in 1973.
MAX_NORMALIZED_COORDINATE = cython.declare(cython.double, 1.5)  # A box may overhang the frame.
UNCONFIRMED_ID = -1  # Trackers give it to each box that has no confirmed track.
MAX_EXACT_FLOAT_INTEGER = 2**53
_DEFAULT_SCORES = np.ones(MAX_PEOPLE)
# Cython reads `except A, B:` as `except A as B:`, so the tuple needs a name.
_CONVERSION_ERRORS = (TypeError, ValueError, OverflowError)


class PersonBoxes(NamedTuple):
    """One frame's people, from the caller or from the tracker."""

    boxes: Array  # [N, 4], float64
    ids: list[int] | None
    scores: Array  # [N], float64
    clusters: Array | None = None  # [N], as `recognition.cluster_people` returns them


def validate_size(size: Sequence[int]) -> Size:
    try:
        width, height = map(operator.index, size)
    except _CONVERSION_ERRORS:
        width = height = 0
    if not (0 < width < MAX_COORDINATE and 0 < height < MAX_COORDINATE):
        raise InputError(f"size must be (width, height) as positive integers, not {size!r}")
    return width, height


def get_image_size(image: Image) -> Size:
    height, width = image.shape[:2]
    return width, height


def validate_frame_size(size: Size) -> Size:
    if message := get_frame_size_error(size):
        raise InputError(message)
    return size


def validate_time(value: Any, previous_time: float) -> float:
    """Return `value` as a number of seconds that is not before `previous_time`."""
    time: float
    try:
        time = float(value)
    except _CONVERSION_ERRORS:
        time = NAN
    if not isfinite(time):
        raise InputError(f"time must be a finite number of seconds, not {value!r}")
    if abs(time) > MAX_TIME:
        raise InputError(f"time must be in seconds; {value} looks like milliseconds or less")
    if time < previous_time:
        raise InputError(
            f"time went back from {previous_time} to {time}; reset() starts a new stream"
        )
    return time


def validate_person_boxes(
    boxes: ArrayLike,
    ids: ArrayLike | None,
    scores: ArrayLike | None,
    groups: GroupMembers | None = None,
) -> PersonBoxes:
    """Return validated copies of the arguments. `scores` default to 1.

    A box without area is omitted, with its id and score. Only `UNCONFIRMED_ID` may be repeated.
    """
    box_array = _convert_boxes(boxes)
    count = len(box_array)
    empty_count = _count_empty_boxes(box_array)
    score_array = None if scores is None else _validate_scores(scores, count)
    id_list = None if ids is None else _convert_ids(ids, count)
    omitted_ids: Collection[int] = ()
    if empty_count:
        has_area = (box_array[:, :2] < box_array[:, 2:]).all(axis=1)
        box_array = box_array[has_area]
        count = len(box_array)
        if score_array is not None:
            score_array = score_array[has_area]
        if id_list is not None:
            all_ids = set(id_list)
            id_list = list(compress(id_list, has_area))
            omitted_ids = all_ids.difference(id_list)
    if count > MAX_PEOPLE:
        raise InputError(f"{count} boxes in one frame; the limit is {MAX_PEOPLE}")
    if id_list is not None and len(set(id_list)) < count:
        _reject_repeated_ids(id_list)
    if score_array is None:
        score_array = _DEFAULT_SCORES[:count]
    clusters = None if groups is None else _validate_groups(groups, id_list, omitted_ids)
    return PersonBoxes(box_array, id_list, score_array, clusters)


def _convert_to_floats(name: str, values: ArrayLike) -> Array:
    try:
        return np.array(values, np.float64, order="C")
    except _CONVERSION_ERRORS as error:
        raise InputError(f"{name} must be numbers: {error}") from error


@cython.cfunc
def _convert_boxes(values: ArrayLike) -> Array:
    boxes = _convert_to_floats("boxes", values)
    if boxes.size == 0:
        return boxes.reshape(0, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(f"boxes must be rows of x1, y1, x2, y2, not of shape {boxes.shape}")
    return boxes


@cython.cfunc
def _count_empty_boxes(boxes: Array) -> cython.Py_ssize_t:
    """Raise `InputError` if `boxes` [N, 4] are normalized, or one is inverted or not finite."""
    corners: InDoubleMatrix = boxes
    if _is_normalized(corners):
        raise InputError(
            f"boxes must be in pixels, but {boxes[0].tolist()} and any others look normalized to "
            "0..1; multiply x by the frame's width and y by its height"
        )
    empty_count: cython.Py_ssize_t = 0
    for row in range(corners.shape[0]):
        is_x_ordered = -MAX_COORDINATE < corners[row, 0] <= corners[row, 2] < MAX_COORDINATE
        is_y_ordered = -MAX_COORDINATE < corners[row, 1] <= corners[row, 3] < MAX_COORDINATE
        if not (is_x_ordered and is_y_ordered):
            box = boxes[row].tolist()
            raise InputError(f"box {row} is {box}; it needs finite x1 < x2 and y1 < y2")
        empty_count += corners[row, 0] == corners[row, 2] or corners[row, 1] == corners[row, 3]
    return empty_count


@cython.cfunc
def _is_normalized(corners: InDoubleMatrix) -> cython.bint:
    """Whether no coordinate is much above 1 and at least one box is not empty."""
    has_area: cython.bint = False
    for row in range(corners.shape[0]):
        for column in range(corners.shape[1]):
            if not fabs(corners[row, column]) <= MAX_NORMALIZED_COORDINATE:
                return False
        has_area |= corners[row, 0] != corners[row, 2] and corners[row, 1] != corners[row, 3]
    return has_area


def _validate_scores(values: ArrayLike, count: int) -> Array:
    scores = _convert_to_floats("scores", values)
    if scores.shape != (count,) or not _is_finite(scores):
        raise InputError(f"scores must be one finite number for each of the {count} boxes")
    return scores


@cython.cfunc
def _is_finite(values: InDoubleVector) -> cython.bint:
    finite_count: cython.Py_ssize_t = 0
    for index in range(values.shape[0]):
        finite_count += isfinite(values[index]) != 0
    return finite_count == values.shape[0]


@cython.cfunc
def _convert_ids(values: ArrayLike, count: int) -> list[int]:
    try:
        array = np.asarray(values)
    except _CONVERSION_ERRORS as error:
        raise InputError(f"ids must be integers: {error}") from error
    is_exact_float = array.dtype.kind == "f" and (abs(array) <= MAX_EXACT_FLOAT_INTEGER).all()
    if is_exact_float and not (array % 1).any():
        array = array.astype(np.int64)  # Some trackers return their ids in a table of floats.
    if array.shape != (count,) or (count and array.dtype.kind not in "iu"):
        raise InputError(f"ids must be one integer for each of the {count} boxes")
    ids: list[int] = array.tolist()
    return ids


def _reject_repeated_ids(ids: list[int]) -> None:
    for person_id, box_count in Counter(ids).items():
        if box_count > 1 and person_id != UNCONFIRMED_ID:
            raise InputError(f"id {person_id} is given to more than one box")


def _validate_groups(
    groups: GroupMembers, ids: list[int] | None, omitted_ids: Collection[int]
) -> Array:
    """Return each person's cluster label: the smallest index in their group."""
    if ids is None:
        raise InputError("groups need ids")
    clusters = np.arange(len(ids))
    ungrouped_indices = {person_id: index for index, person_id in enumerate(ids)}
    if len(ungrouped_indices) < len(ids):
        del ungrouped_indices[UNCONFIRMED_ID]  # It identifies no single box.
    try:
        for group in groups:
            indices = [
                ungrouped_indices.pop(person_id)
                for person_id in group
                if person_id not in omitted_ids
            ]
            clusters[indices] = min(indices, default=0)
    except KeyError as error:
        raise InputError(f"group member {error} is not among the ids, or is named twice") from None
    except TypeError:
        raise InputError("groups must be lists of ids") from None
    return clusters
