"""Annotated frames, clips, images and poses, in one form for every data set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.core import Array, Size
from par_runtime.sources import read_image

MAX_FPS = 5  # A higher frame rate adds training time and little information.
MIN_INTERVAL_FRACTION = 0.99  # of 1 / fps, to allow for rounded timestamps

ClassesByHead = dict[str, tuple[str, ...]]

_PER_PERSON_FIELDS = ("ids", "boxes", "group", "actions", "activities", "votes", "appearance")


@dataclass(frozen=True)
class AnnotatedFrame:
    """One frame of a clip. Each label is 1, 0, or NaN if it is not annotated."""

    time: float
    ids: Array  # [N]
    boxes: Array  # [N, 4] x1, y1, x2, y2
    group: Array  # [N] group id; NaN if groups are not annotated
    actions: Array  # [N, classes]
    activities: Array  # [N, classes]; a group's labels are its first member's
    votes: Array  # [N, classes], 1 for each collective class that the person may be part of
    scene: Array  # [classes] global activities
    collective: Array  # [classes], 1 for the frame's collective class, if it has one
    image_source: Path | int | None = None  # an image file, or a frame index in the clip's video
    appearance: Array | None = None  # [N, features]; see `add_appearance_features`
    static_seconds: float = 0  # for how long the camera has been static

    def select_people(self, people: Array) -> AnnotatedFrame:
        """Return a copy with only `people`, which are indices or a boolean mask."""
        columns = {name: getattr(self, name) for name in _PER_PERSON_FIELDS}
        selected = {name: values[people] for name, values in columns.items() if values is not None}
        return replace(self, **selected)

    @property
    def has_groups(self) -> bool:
        return not np.isnan(self.group).any()

    @property
    def clusters(self) -> Array:
        """[N]: the index of the first member of each person's group, as from `cluster_people`."""
        person_count = len(self.group)
        if not person_count:
            return np.zeros(0, int)
        is_same_group = (self.group[:, None] == self.group) | np.eye(person_count, dtype=bool)
        first_members: Array = is_same_group.argmax(1)
        return first_members


@dataclass(frozen=True)
class Clip:
    name: str  # Clips of one name show the same scene, so they are assigned to the same fold.
    split: str  # "train" or "test"
    size: Size
    panorama: bool
    frames: list[AnnotatedFrame]
    classes: ClassesByHead  # the columns of the labels
    video: Path | None = None
    derived_heads: tuple[str, ...] = ()  # heads whose labels follow from others, and are not scored
    is_user_data: bool = False  # A user's labels may depend on direction, speed and viewpoint.
    source: str = ""  # the name of the data set

    @property
    def has_all_images(self) -> bool:
        return all(frame.image_source is not None for frame in self.frames)

    def drop_images(self) -> Clip:
        return replace(self, frames=[replace(frame, image_source=None) for frame in self.frames])

    def limit_frame_rate(self, fps: float) -> Clip:
        """Return a copy whose frames are at least 1 / `fps` seconds apart."""
        min_interval = MIN_INTERVAL_FRACTION / fps
        frames = self.frames[:1]
        for frame in self.frames[1:]:
            if frame.time - frames[-1].time > min_interval:
                frames.append(frame)
        return replace(self, frames=frames)


def create_unknown_labels(*shape: int) -> Array:
    return np.full(shape, np.nan, np.float32)


def encode_one_hot(class_indices: Array | Sequence[int], class_count: int) -> Array:
    """Return a one-hot row for each of `class_indices`. An index of -1 gives a row of NaN."""
    one_hot_rows = np.eye(class_count, dtype=np.float32)
    rows = np.vstack([one_hot_rows, create_unknown_labels(1, class_count)])
    return rows[class_indices]


@dataclass(frozen=True)
class AnnotatedImage:
    """One labelled image. Coordinates are fractions of its width and height."""

    path: Path
    size: tuple[int, int]
    boxes: Array  # [N, 4], the largest first
    ignore: Array  # [N]: `iscrowd` and low-confidence boxes, which the losses ignore
    keypoints: Array  # [N, 17, 3] as x, y, labelled
    action: str | None  # of the largest person
    action_labels: Array  # [N, visual actions]: 1, 0, or NaN for unknown
    is_model_labelled: bool

    @property
    def has_action_labels(self) -> bool:
        return not np.isnan(self.action_labels).all()


class PoseAnnotation(NamedTuple):
    """One person's box and keypoints, in pixels."""

    path: Path
    box: Array  # [4]
    points: Array  # [17, 3] as x, y, and 1 if labelled, 0 if not visible, or NaN if unknown
    size: Size | None = None  # the image size that the coordinates assume; None for the file's

    def load_image(self) -> Array:
        image = read_image(self.path)
        if self.size is None:
            return image
        return cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)


def extract_pose_annotations(
    images: Iterable[AnnotatedImage], min_keypoints: int = 4, min_height: int = 32
) -> list[PoseAnnotation]:
    """Return the people with at least `min_keypoints` keypoints and `min_height` pixels."""
    poses = []
    for image in images:
        for box, keypoints, ignore in zip(image.boxes, image.keypoints, image.ignore, strict=True):
            is_labelled = keypoints[:, 2] > 0
            height = round((box[3] - box[1]) * image.size[1], 2)
            if not ignore and is_labelled.sum() >= min_keypoints and height >= min_height:
                points = np.column_stack([keypoints[:, :2] * image.size, is_labelled])
                poses.append(PoseAnnotation(image.path, box * (image.size * 2), points, image.size))
    return poses
