"""Write a data set in COCO's format, with its action labels in `people.csv`."""

import csv
import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from par_train.schema import VISUAL_ACTIONS, VISUAL_POSTURES

PERSON_CATEGORY = {"id": 1, "name": "person"}


@dataclass
class Person:
    box: list[float]  # x, y, width and height in pixels
    ignore: bool = False  # neither a person nor background
    keypoints: list[float] = field(default_factory=list)  # x, y and visibility of each
    action_labels: dict[str, int] = field(default_factory=dict)  # An absent class is unknown.


@dataclass
class ImageRecord:
    file_name: str
    size: tuple[int, int]
    people: list[Person]
    is_test: bool = False


def label_postures(possible_postures: Collection[str]) -> dict[str, int]:
    """Return labels that rule out all but the `possible_postures`."""
    labels = {name: 0 for name in VISUAL_POSTURES if name not in possible_postures}
    if len(possible_postures) == 1:
        labels |= dict.fromkeys(possible_postures, 1)
    return labels


def _write_split(
    images: Iterable[ImageRecord], annotation_ids: Iterator[int], path: Path
) -> list[dict[str, Any]]:
    """Write the COCO file at `path`, and return its rows of `people.csv`."""
    entries, annotations, rows = [], [], []
    for image_id, image in enumerate(images):
        width, height = image.size
        name = image.file_name
        entries.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for person in image.people:
            annotation_id = next(annotation_ids)
            annotation = {
                "id": annotation_id,
                "image_id": image_id,
                "category_id": PERSON_CATEGORY["id"],
                "bbox": person.box,
                "iscrowd": int(person.ignore),
            }
            if person.keypoints:
                annotation["keypoints"] = person.keypoints
            annotations.append(annotation)
            if person.action_labels:
                rows.append({"filename": name, "annotation": annotation_id, **person.action_labels})
    content = {"categories": [PERSON_CATEGORY], "images": entries, "annotations": annotations}
    path.write_text(json.dumps(content, separators=(",", ":")))
    return rows


def write_dataset(
    images: list[ImageRecord], image_directory: Path, terms: str, output_directory: Path
) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    link = output_directory / "images"
    link.unlink(missing_ok=True)
    link.symlink_to(image_directory.resolve(), target_is_directory=True)
    (output_directory / "TERMS.txt").write_text(terms + "\n")
    annotation_ids = itertools.count(1)
    with (output_directory / "people.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ("filename", "annotation", *VISUAL_ACTIONS))
        table.writeheader()
        for name, is_test in (("train.json", False), ("val.json", True)):
            split = [image for image in images if image.is_test == is_test]
            table.writerows(_write_split(split, annotation_ids, output_directory / name))
