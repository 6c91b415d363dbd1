"""Predictions of `Recognizer` on labelled clips, paired with the ground truth."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from par_runtime import Model, Recognizer, Scene
from par_runtime.core import Array, compute_iou
from par_runtime.recognition import extract_groups
from par_train.datasets import load_frame_images
from par_train.metrics import UNMATCHED_LABEL, EvaluationPair, FrameLabels, LabelNames
from par_train.metrics.tracking import MIN_MATCH_IOU
from par_train.schema import AnnotatedFrame, Clip, normalize_class_name


def get_scene_boxes(scene: Scene) -> Array:
    return np.array([person.box for person in scene.people]).reshape(-1, 4)


def get_true_labels(clip: Clip, frame: AnnotatedFrame) -> FrameLabels:
    def get_label_names(head: str, vector: Array) -> LabelNames:
        if head in clip.derived_heads or np.isnan(vector).all():
            return None
        return {
            normalize_class_name(clip.classes[head][index])
            for index in np.flatnonzero(vector == 1).tolist()
        }

    groups = {
        frozenset(g): get_label_names("activities", frame.activities[g[0]])
        for g in extract_groups(frame.clusters)
    }
    return FrameLabels(
        [get_label_names("actions", row) for row in frame.actions],
        groups if frame.has_groups else None,
        get_label_names("global", frame.scene),
        get_label_names("collective", frame.collective) or None,
    )


def get_predicted_labels(
    scene: Scene, indices: Sequence[int] | None = None, count: int = 0
) -> FrameLabels:
    """Return the labels of `scene`, with its people at `indices` in a list of length `count`."""

    def get_label_names(labels: dict[str, float]) -> LabelNames:
        return {normalize_class_name(name) for name in labels}

    indices = range(len(scene.people)) if indices is None else indices
    index_by_id = {person.id: index for person, index in zip(scene.people, indices, strict=True)}
    actions = {index_by_id[person.id]: get_label_names(person.actions) for person in scene.people}
    return FrameLabels(
        [actions.get(index, {UNMATCHED_LABEL}) for index in range(count or len(actions))],
        {
            frozenset(index_by_id[m] for m in g.members): get_label_names(g.activities)
            for g in scene.groups
        },
        get_label_names(scene.global_activities),
        get_label_names(scene.collective),
    )


def predict_with_true_boxes(
    model: Model,
    clip: Clip,
    *,
    ids: bool = True,
    groups: bool = False,
    selected_times: Container[float] | None = None,
) -> Iterator[EvaluationPair]:
    """Give the true boxes, with pixels where there are any, and perhaps the true ids and groups.

    Frames are processed causally. Only `selected_times` are scored.
    """
    recognizer = Recognizer(model, panorama=clip.panorama)
    for frame, image in load_frame_images(clip):
        boxes, time, true_ids = frame.boxes, frame.time, frame.ids if ids else None
        true_groups = (
            [frame.ids[g].tolist() for g in extract_groups(frame.clusters)] if groups else None
        )
        if image is None:
            scene = recognizer.from_boxes(
                boxes, time, size=clip.size, ids=true_ids, groups=true_groups
            )
        else:
            scene = recognizer(image, time, boxes=boxes, ids=true_ids, groups=true_groups)
        if selected_times is None or time in selected_times:
            yield get_predicted_labels(scene), get_true_labels(clip, frame)


def predict_with_detected_boxes(model: Model, clip: Clip) -> Iterator[EvaluationPair]:
    """Predict from pixels alone. Every label of a missed or false detection is an error."""
    recognizer = Recognizer(model, panorama=clip.panorama)
    for frame, image in load_frame_images(clip):
        assert image is not None
        scene, true = recognizer(image, frame.time), get_true_labels(clip, frame)
        iou = compute_iou(get_scene_boxes(scene), frame.boxes)
        rows, columns = linear_sum_assignment(iou * (iou >= MIN_MATCH_IOU), maximize=True)
        is_match, count = iou[rows, columns] >= MIN_MATCH_IOU, len(frame.ids)
        indices = np.full(len(iou), -1)
        indices[rows[is_match]] = columns[is_match]
        false_positive_count = int((indices < 0).sum())
        indices[indices < 0] = count + np.arange(false_positive_count)
        false_positive_labels = (
            {UNMATCHED_LABEL}
            if clip.classes["actions"] and "actions" not in clip.derived_heads
            else None
        )
        yield (
            get_predicted_labels(scene, indices.tolist(), count + false_positive_count),
            replace(true, actions=[*true.actions, *[false_positive_labels] * false_positive_count]),
        )
