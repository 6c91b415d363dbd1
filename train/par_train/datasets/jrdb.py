"""JRDB-PAR, in the layout that its authors ship, with JRDB's panoramas where they are present."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl

from par_runtime.core import Array, InputError
from par_train.datasets.tables import NON_NEGATIVE_RANGE, BoxRow, extract_boxes, read_box_table
from par_train.schema import (
    ACTIONS,
    ACTIVITIES,
    COLLECTIVE_CLASSES,
    DEFAULT_CLASSES,
    GLOBAL_ACTIVITIES,
    AnnotatedFrame,
    Clip,
)

JRDB_TERMS = "JRDB-PAR (Han et al. 2022), on JRDB and JRDB-Act: CC BY-NC-SA 3.0"
TEST_SEQUENCE_INDICES = {2, 7, 11, 16, 17, 25, 26}
FRAME_SIZE = (3760, 480)
FPS = 15
# The annotations identify a sequence by its index here, whichever image directories exist.
JRDB_SEQUENCES = (
    "bytes-cafe-2019-02-07_0",
    "clark-center-2019-02-28_0",
    "clark-center-2019-02-28_1",
    "clark-center-intersection-2019-02-28_0",
    "cubberly-auditorium-2019-04-22_0",
    "forbes-cafe-2019-01-22_0",
    "gates-159-group-meeting-2019-04-03_0",
    "gates-ai-lab-2019-02-08_0",
    "gates-basement-elevators-2019-01-17_1",
    "gates-to-clark-2019-02-28_1",
    "hewlett-packard-intersection-2019-01-24_0",
    "huang-2-2019-01-25_0",
    "huang-basement-2019-01-25_0",
    "huang-lane-2019-02-12_0",
    "jordan-hall-2019-04-22_0",
    "memorial-court-2019-03-16_0",
    "meyer-green-2019-03-16_0",
    "nvidia-aud-2019-04-18_0",
    "packard-poster-session-2019-03-20_0",
    "packard-poster-session-2019-03-20_1",
    "packard-poster-session-2019-03-20_2",
    "stlc-111-2019-04-19_0",
    "svl-meeting-gates-2-2019-04-08_0",
    "svl-meeting-gates-2-2019-04-08_1",
    "tressider-2019-03-16_0",
    "tressider-2019-03-16_1",
    "tressider-2019-04-26_2",
)

_COLUMNS = ("sequence", "frame", "x1", "y1", "x2", "y2", "group", "label", "flag", "person")
_GLOBAL_LABEL_COLUMN = "global_labels"


class _PersonKey(NamedTuple):
    sequence: int
    frame: int
    person: int


RowsByPerson = dict[_PersonKey, list[BoxRow]]  # A person has one row for each label.


class _Annotations(NamedTuple):
    actions: RowsByPerson
    activities: RowsByPerson
    groups: RowsByPerson


def _read_rows_by_person(path: Path, class_count: int | None = None) -> RowsByPerson:
    """Read the table at `path`. Labels are validated if `class_count` is set."""
    integer_ranges = {
        "sequence": range(len(JRDB_SEQUENCES)),
        "frame": NON_NEGATIVE_RANGE,
        "person": NON_NEGATIVE_RANGE,
    }
    if class_count is not None:
        integer_ranges["label"] = range(1, class_count + 1)
    rows_by_person = defaultdict(list)
    for row in read_box_table(path, _COLUMNS, integer_ranges):
        key = _PersonKey(int(row["sequence"]), int(row["frame"]), int(row["person"]))
        rows_by_person[key].append(row)
    return rows_by_person


def _encode_labels(rows_by_person: RowsByPerson, keys: list[_PersonKey], class_count: int) -> Array:
    """Return multi-hot labels [len(keys), class_count]."""
    labels = np.zeros((len(keys), class_count), np.float32)
    for person_labels, key in zip(labels, keys, strict=True):
        class_indices = [int(row["label"]) - 1 for row in rows_by_person[key]]
        person_labels[class_indices] = 1
    return labels


def _read_spreadsheet_column(path: Path, column: str) -> list[tuple[int, str]]:
    """Return the line number and the text of each cell below the header `column`."""
    try:
        sheet = openpyxl.load_workbook(path).worksheets[0]
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path}: not a spreadsheet ({error})") from error
    rows = [["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values]
    for header_line_number, row in enumerate(rows, start=1):
        names = [cell.lower() for cell in row]
        if column in names:
            cells = [data_row[names.index(column)] for data_row in rows[header_line_number:]]
            return list(enumerate(cells, start=header_line_number + 1))
    return []


def _read_global_labels(directory: Path, sequence: int) -> Array:
    """Return the multi-hot global labels of `sequence`, which are the same in all its frames."""
    path = next(directory.glob(f"seq_{sequence}_*.xlsx"), None)
    if path is None:
        raise InputError(f"{directory}: no spreadsheet for sequence {sequence}")
    class_count = len(GLOBAL_ACTIVITIES)
    labels = np.zeros(class_count, np.float32)
    for line_number, cell in _read_spreadsheet_column(path, _GLOBAL_LABEL_COLUMN):
        for token in re.findall(r"[^\s,;]+", cell):
            if not token.isdecimal() or not 1 <= int(token) <= class_count:
                raise InputError(
                    f"{path}, line {line_number}: {token!r} is not a global label's number, "
                    f"from 1 to {class_count}"
                )
            labels[int(token) - 1] = 1
    if not labels.any():
        raise InputError(f"{path}: no labels under a column named {_GLOBAL_LABEL_COLUMN}")
    return labels


def _infer_collective_votes(actions: Array) -> Array:
    """Return the collective classes [N, 4] that are consistent with each person's `actions`."""
    has_action = dict(zip(ACTIONS, actions.T == 1, strict=True))
    is_stationary = has_action["standing"] | has_action["sitting"]
    is_conversing = has_action["talking to someone"] | has_action["listening to someone"]
    votes = {
        "moving": ~is_stationary,
        "waiting": is_stationary & ~is_conversing,
        "queueing": has_action["standing"] & ~is_conversing,
        "talking": is_stationary & is_conversing,
    }
    return np.stack([votes[name] for name in COLLECTIVE_CLASSES], 1).astype(np.float32)


def _get_group_id(groups: RowsByPerson, key: _PersonKey) -> float:
    """Return the annotated group id, or a unique negative id for a person who has none."""
    return groups[key][0]["group"] if key in groups else -1 - key.person


def _build_frame(
    annotations: _Annotations, keys: list[_PersonKey], global_labels: Array, image_path: Path
) -> AnnotatedFrame:
    actions = _encode_labels(annotations.actions, keys, len(ACTIONS))
    return AnnotatedFrame(
        time=keys[0].frame / FPS,
        ids=np.array([key.person for key in keys]),
        boxes=extract_boxes([annotations.actions[key][0] for key in keys]),
        group=np.array([_get_group_id(annotations.groups, key) for key in keys]),
        actions=actions,
        activities=_encode_labels(annotations.activities, keys, len(ACTIVITIES)),
        votes=_infer_collective_votes(actions),
        scene=global_labels,
        collective=np.zeros(len(COLLECTIVE_CLASSES)),
        image_source=image_path if image_path.exists() else None,
    )


def _build_clip(
    directory: Path,
    annotations: _Annotations,
    sequence: int,
    keys_by_frame: dict[int, list[_PersonKey]],
) -> Clip:
    global_labels = _read_global_labels(directory / "annotated_excel", sequence)
    image_directory = directory / "image_stitched" / JRDB_SEQUENCES[sequence]
    frames = [
        _build_frame(annotations, keys, global_labels, image_directory / f"{frame_number:06}.jpg")
        for frame_number, keys in sorted(keys_by_frame.items())
    ]
    return Clip(
        name=f"jrdb-{sequence}",
        split="test" if sequence in TEST_SEQUENCE_INDICES else "train",
        size=FRAME_SIZE,
        panorama=True,
        frames=frames,
        classes=DEFAULT_CLASSES,
    )


def read_jrdb(directory: Path) -> list[Clip]:
    """Return one clip per sequence, with the people who have both action and activity rows."""
    table_directory = directory / "annotated_txt"
    annotations = _Annotations(
        actions=_read_rows_by_person(table_directory / "gt_action.txt", len(ACTIONS)),
        activities=_read_rows_by_person(table_directory / "gt_activity.txt", len(ACTIVITIES)),
        groups=_read_rows_by_person(table_directory / "gt_group.txt"),
    )
    keys_by_sequence: dict[int, dict[int, list[_PersonKey]]] = defaultdict(dict)
    for key in annotations.activities:
        if key in annotations.actions:
            keys_by_sequence[key.sequence].setdefault(key.frame, []).append(key)
    return [
        _build_clip(directory, annotations, sequence, keys_by_frame)
        for sequence, keys_by_frame in sorted(keys_by_sequence.items())
    ]
