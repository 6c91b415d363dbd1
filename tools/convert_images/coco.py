"""COCO train2017 from YOLO label files, whose coordinates are fractions of the image's size."""

from pathlib import Path

import numpy as np

from par_runtime.core import Array
from tools.convert_images.vcoco import VCoco
from tools.convert_images.writer import ImageRecord, Person

TERMS = "COCO 2017: labels CC BY 4.0, images under their Flickr owners' terms. V-COCO: MIT."
PERSON_CLASS = 0
BOX_COLUMNS = 5  # the class, then the centre's x and y, the width and the height
MAX_SIDE = 640  # of COCO's original images
MIN_SIDE = 200  # of all but a few of them
# Candidates for an original side, the most frequent first.
COMMON_SIDES = (640, 480, 427, 500, 375, 426, 428, 425, 424, 333, 612, 360)
CANDIDATE_SIDES = np.array([*COMMON_SIDES, *range(MAX_SIDE, MIN_SIDE - 1, -1)])
PIXEL_RESOLUTION = 0.01  # of COCO's own boxes
FRACTION_ROUNDING_ERROR = 5.1e-7  # of a fraction with six decimals
DECLARED_SHORT_SIDE = 256  # pixels; at this size a 256x256 copy loses no detail


def estimate_original_side(centres: Array, extents: Array) -> int:
    """Return the image side at which the boxes' coordinates along one axis are hundredths.

    `centres` and `extents` are fractions of that side.
    """
    fractions = np.concatenate([extents, centres - extents / 2])
    max_errors = FRACTION_ROUNDING_ERROR * np.repeat([1, 1.5], len(extents))
    units = CANDIDATE_SIDES[:, None] / PIXEL_RESOLUTION
    coordinates = units * fractions
    is_consistent = np.abs(coordinates - coordinates.round()) <= units * max_errors
    return int(CANDIDATE_SIDES[is_consistent.sum(1).argmax()])


def _read_rows(path: Path) -> list[list[float]]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [[float(value) for value in line.split()] for line in lines]


def _read_keypoints(path: Path, size: tuple[int, int]) -> dict[tuple[float, ...], list[float]]:
    """Return each person's keypoints in pixels, by the first `BOX_COLUMNS` of their row."""
    keypoints = {}
    for row in _read_rows(path):
        pixels = np.reshape(row[BOX_COLUMNS:], (-1, 3)) * (*size, 1)
        if pixels.any():
            keypoints[tuple(row[:BOX_COLUMNS])] = pixels.round().astype(int).ravel().tolist()
    return keypoints


def _read_image(
    image_path: Path, box_directory: Path, keypoint_directory: Path | None, vcoco: VCoco | None
) -> ImageRecord:
    label_name = f"{image_path.stem}.txt"
    rows = np.reshape(_read_rows(box_directory / label_name), (-1, BOX_COLUMNS))
    original_width = estimate_original_side(rows[:, 1], rows[:, 3])
    original_height = estimate_original_side(rows[:, 2], rows[:, 4])
    scale = DECLARED_SHORT_SIDE / min(original_width, original_height)
    size = round(original_width * scale), round(original_height * scale)

    rows = rows[rows[:, 0] == PERSON_CLASS]
    boxes = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 3:]])
    people = [Person(box) for box in (boxes * (size * 2)).round(1).tolist()]
    if keypoint_directory and people:
        keypoints = _read_keypoints(keypoint_directory / label_name, size)
        for person, row in zip(people, rows.tolist(), strict=True):
            person.keypoints = keypoints.get(tuple(row), [])
    image = ImageRecord(image_path.name, size, people)
    if vcoco and people:
        image_id = int(image_path.stem)
        image.is_test = image_id in vcoco.test_image_ids
        corners = boxes[:, :2] * (original_width, original_height)
        for index, labels in vcoco.match_action_labels(image_id, corners).items():
            people[index].action_labels = labels
    return image


def read_images(
    image_directory: Path,
    box_directory: Path,
    keypoint_directory: Path | None,
    vcoco_directories: tuple[Path, Path] | None,
) -> list[ImageRecord]:
    """Each record's size has the original aspect ratio; training resizes the file to it."""
    vcoco = VCoco(*vcoco_directories) if vcoco_directories else None
    paths = sorted(image_directory.glob("*.jpg"))
    return [_read_image(path, box_directory, keypoint_directory, vcoco) for path in paths]
