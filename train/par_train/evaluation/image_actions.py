"""Action scores on single images."""

from pathlib import Path
from statistics import fmean

import numpy as np

from par_runtime import Model, Recognizer
from par_runtime.sources import read_image
from par_train.datasets import ACTION_BY_IMAGE_CLASS, read_coco, read_image_classes
from par_train.evaluation.score_tables import ScoreTable
from par_train.metrics import LabelPairs, compute_class_scores
from par_train.schema import VISUAL_ACTIONS

# What the main person's group would be doing in an image of each class.
GROUP_ACTIVITY_BY_IMAGE_CLASS = {
    "cycling": "cycling",
    "running": "running",
    "sleeping": "lying",
    "using_laptop": "working together",
}


def _list_held_out_images(directory: Path) -> dict[Path, str]:
    """The images that have a class and are not in `train.json`."""
    classes = {
        directory / "images" / name: image_class
        for name, image_class in read_image_classes(directory).items()
    }
    if classes and (directory / "train.json").exists():
        for annotation in read_coco(directory):
            classes.pop(annotation.path, None)
    return {path: image_class for path, image_class in classes.items() if path.exists()}


def _add_mean_row(table: ScoreTable) -> ScoreTable:
    return table | {"mean": {"F1": fmean(row["F1"] for row in table.values())}} if table else {}


def score_image_classes(model: Model, directory: Path) -> dict[str, ScoreTable]:
    """Score the largest detected person of each image. No detection means no predicted label.

    An image has one class, so `sitting` counts as wrong for someone who sits to eat.
    """
    person_pairs: LabelPairs = []
    group_pairs: LabelPairs = []
    for path, image_class in _list_held_out_images(directory).items():
        scene, predicted = Recognizer(model)(read_image(path)), set[str]()
        if scene.people:
            largest_person = max(
                scene.people, key=lambda p: (p.box[2] - p.box[0]) * (p.box[3] - p.box[1])
            )
            predicted = largest_person.actions.keys() & ACTION_BY_IMAGE_CLASS.values()
            for group in (group for group in scene.groups if largest_person.id in group.members):
                true = (
                    {GROUP_ACTIVITY_BY_IMAGE_CLASS[image_class]}
                    if image_class in GROUP_ACTIVITY_BY_IMAGE_CLASS
                    else set()
                )
                group_pairs.append(
                    (group.activities.keys() & GROUP_ACTIVITY_BY_IMAGE_CLASS.values(), true)
                )
        person_pairs.append(
            (
                predicted,
                {ACTION_BY_IMAGE_CLASS[image_class]}
                if image_class in ACTION_BY_IMAGE_CLASS
                else set(),
            )
        )
    matching = [pair for pair in person_pairs if pair[1]]
    return {
        f"main person, all {len(person_pairs)} images": _add_mean_row(
            compute_class_scores(person_pairs)
        ),
        f"main person, the {len(matching)} of these classes": _add_mean_row(
            compute_class_scores(matching)
        ),
        f"main person's group, {len(group_pairs)} images": compute_class_scores(group_pairs),
    }


def score_person_actions(model: Model, directory: Path) -> ScoreTable:
    """On true boxes, each label among the people of `val.json` for whom it is known."""
    pairs: LabelPairs = []
    names = np.array(VISUAL_ACTIONS)
    for annotation in (
        annotation for annotation in read_coco(directory, "val") if annotation.has_action_labels
    ):
        image, has_area = (
            read_image(annotation.path),
            (annotation.boxes[:, 2:] > annotation.boxes[:, :2]).all(1),
        )
        boxes = annotation.boxes[has_area] * (image.shape[1::-1] * 2)
        scene = Recognizer(model)(image, boxes=boxes)
        for person, true in zip(scene.people, annotation.action_labels[has_area], strict=True):
            labelled_classes = set(names[~np.isnan(true)].tolist())
            pairs.append((labelled_classes & person.actions.keys(), set(names[true == 1].tolist())))
    return compute_class_scores(pairs)
