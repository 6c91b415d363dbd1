"""Images with person boxes, in COCO's JSON format."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array, InputError, Size, get_image_size, validate_size
from par_runtime.sources import read_image
from par_train.datasets.action_labels import (
    PersonRow,
    infer_action_labels,
    merge_action_labels,
    read_image_classes,
    read_person_labels,
)
from par_train.schema import KEYPOINT_COUNT, VISUAL_ACTIONS, AnnotatedImage, normalize_class_name

SPLITS = ("train", "val")
_LIST_BY_ENTRY_KIND = {"category": "categories", "annotation": "annotations", "image": "images"}
_UNLABELLED_KEYPOINTS = np.zeros((KEYPOINT_COUNT, 3))


class _Person(NamedTuple):
    image_id: Any
    annotation_id: str
    box: Array  # x, y, width and height
    ignore: bool
    keypoints: Array


class _CocoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.content = json.loads(path.read_bytes())
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from None

    def parse_entries[T](self, kind: str, parse: Callable[[Any], T]) -> list[T]:
        """Parse one of the file's lists. It is often a single line, so errors name the entry."""
        key = _LIST_BY_ENTRY_KIND[kind]
        if not isinstance(self.content, dict) or not isinstance(self.content.get(key), list):
            raise InputError(f"{self.path}: it has no list of {key}, so it is not in COCO's format")
        results = []
        for number, entry in enumerate(self.content[key], 1):
            try:
                results.append(parse(entry))
            except (KeyError, TypeError, ValueError) as error:
                id_text = (
                    f" (id {entry['id']})" if isinstance(entry, dict) and "id" in entry else ""
                )
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise InputError(f"{self.path}, {kind} {number}{id_text}: {cause}") from None
        return results

    def list_file_names(self) -> set[str]:
        return set(self.parse_entries("image", lambda entry: str(entry["file_name"])))


def _parse_person(entry: Any) -> _Person:
    box = np.array(entry["bbox"], np.float32)
    if box.shape != (4,) or not all(map(math.isfinite, box)) or min(box[2:]) < 0:
        raise ValueError("bbox must be x, y, width, height")
    keypoints = _UNLABELLED_KEYPOINTS
    if entry.get("keypoints"):
        keypoints = np.array(entry["keypoints"], float).reshape(KEYPOINT_COUNT, 3)
    ignore = bool(entry.get("iscrowd"))
    return _Person(entry["image_id"], str(entry.get("id")), box, ignore, keypoints)


def _read_people(file: _CocoFile) -> dict[Any, list[_Person]]:
    """Return each image's people by its id, the largest first."""
    categories = dict(
        file.parse_entries("category", lambda entry: (entry["id"], str(entry["name"])))
    )
    person_ids = {key for key, name in categories.items() if normalize_class_name(name) == "person"}
    if not person_ids:
        raise InputError(f"{file.path}: no category is named 'person'")
    people: dict[Any, list[_Person]] = defaultdict(list)

    def add_annotation(entry: Any) -> None:
        if entry["category_id"] in person_ids:
            person = _parse_person(entry)
            people[person.image_id].append(person)

    file.parse_entries("annotation", add_annotation)
    for image_people in people.values():
        image_people.sort(key=lambda person: -person.box[2] * person.box[3])
    return people


def _normalize_file_name(file_name: str) -> str:
    """Return a key that ignores case, Unicode composition, the separator and a leading images/."""
    path = PurePosixPath(normalize_class_name(file_name).replace("\\", "/"))
    return str(path).removeprefix("images/")


def _index_file_names(file_names: Collection[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for file_name in sorted(file_names):
        index[_normalize_file_name(file_name)].append(file_name)
    return index


def _match_person_rows(directory: Path, file: _CocoFile) -> dict[str, dict[str, PersonRow]]:
    """Return the rows of `people.csv` by the COCO file's image name, and by annotation id."""
    rows = read_person_labels(directory)
    file_names = file.list_file_names()
    split_paths = [directory / f"{split}.json" for split in SPLITS]
    has_all_splits = all(path.exists() for path in split_paths)
    index: dict[str, list[str]] = {}
    if any(row.file_name not in file_names for row in rows):  # The table covers both splits.
        for path in split_paths:
            if path != file.path and path.exists():
                file_names |= _CocoFile(path).list_file_names()
        index = _index_file_names(file_names)
    matched_rows: dict[str, dict[str, PersonRow]] = defaultdict(dict)
    for row in rows:
        matches = [row.file_name]
        if row.file_name not in file_names:
            matches = index.get(_normalize_file_name(row.file_name), [])
        if not matches and not has_all_splits and (directory / "images" / row.file_name).is_file():
            continue  # The image is of the split whose file is absent.
        if not matches:
            raise InputError(f"{row.location}: {row.file_name} is not in train.json or val.json")
        if len(matches) > 1:
            raise InputError(f"{row.location}: {row.file_name} could be {' or '.join(matches)}")
        matched_rows[matches[0]][row.annotation_id] = row
    return matched_rows


def _build_action_labels(
    people: list[_Person], rows: dict[str, PersonRow], image_class: str | None
) -> Array:
    labels = np.full((len(people), len(VISUAL_ACTIONS)), np.nan, np.float32)
    annotation_ids = [person.annotation_id for person in people]
    for annotation_id, row in rows.items():
        if annotation_id not in annotation_ids:
            cause = f"{row.file_name} has no person with the annotation id {annotation_id}"
            raise InputError(f"{row.location}: {cause}")
        labels[annotation_ids.index(annotation_id)] = row.labels
    if people and image_class:
        labels[0] = merge_action_labels(infer_action_labels(image_class), labels[0])
    return labels


def read_coco(directory: Path, split: str = "train") -> list[AnnotatedImage]:
    """Read `SPLIT.json` beside `images/`, with `actions.csv` and `people.csv` if they exist."""
    file = _CocoFile(directory / f"{split}.json")
    people_by_image = _read_people(file)
    image_classes = read_image_classes(directory)
    person_rows = _match_person_rows(directory, file)
    image_directory = directory / "images"

    def parse_image(entry: Any) -> AnnotatedImage:
        people = people_by_image[entry["id"]]
        size = validate_size((entry["width"], entry["height"]))
        file_name = entry["file_name"]
        image_class = image_classes.get(file_name)
        boxes = np.array([person.box for person in people]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        keypoints = np.array([person.keypoints for person in people]).reshape(-1, KEYPOINT_COUNT, 3)
        return AnnotatedImage(
            path=image_directory / file_name,
            size=size,
            boxes=boxes / (size * 2),
            ignore=np.array([person.ignore for person in people], bool),
            keypoints=keypoints / (*size, 1),
            action=image_class,
            action_labels=_build_action_labels(people, person_rows.get(file_name, {}), image_class),
            is_model_labelled="teacher" in file.content.get("info", {}),
        )

    return file.parse_entries("image", parse_image)


def load_annotated_image(image: AnnotatedImage, size: Size | None = None) -> Array:
    """Return the BGR pixels at `size`, by default the annotated size, whatever the file's own."""
    pixels = read_image(image.path)
    width, height = size or image.size
    file_width, file_height = get_image_size(pixels)
    is_enlarged = width > file_width or height > file_height
    interpolation = cv2.INTER_LINEAR if is_enlarged else cv2.INTER_AREA
    return cv2.resize(pixels, (width, height), interpolation=interpolation)
