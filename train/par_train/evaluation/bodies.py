"""Keypoint accuracy of meshes, and accuracy of the class predicted from them."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from par_runtime import Model, Recognizer
from par_train.datasets import ClassificationClip
from par_train.evaluation.score_tables import ScoreTable
from par_train.metrics import LabelPairs
from par_train.schema import (
    LIMB_KEYPOINTS,
    PoseAnnotation,
    collect_canonical_names,
    normalize_class_name,
)

SCORED_POSE_LIMITS = {"min_keypoints": 8, "min_height": 80}  # for `extract_pose_annotations`
PCK_THRESHOLD = 0.1  # as a fraction of the box's longer side
JOINT_NAMES = ("shoulders", "elbows", "wrists", "hips", "knees", "ankles")


def score_keypoints(model: Model, poses: Sequence[PoseAnnotation]) -> dict[str, float]:
    """Return the percentage of labelled limb joints within `PCK_THRESHOLD`, on true boxes."""
    correct_counts, labelled_counts = np.zeros(2 * len(JOINT_NAMES)), np.zeros(2 * len(JOINT_NAMES))
    for _, pose_group in itertools.groupby(poses, lambda pose: pose.path):
        image_poses = list(pose_group)
        scene = Recognizer(model, mesh=True)(
            image_poses[0].load_image(), boxes=[pose.box for pose in image_poses]
        )
        for person, (_, box, points, _) in zip(scene.people, image_poses, strict=True):
            errors = np.linalg.norm(np.array(person.keypoints) - points[:, :2], axis=1)[
                LIMB_KEYPOINTS
            ]
            is_labelled = points[LIMB_KEYPOINTS, 2] == 1
            correct_counts, labelled_counts = (
                correct_counts + is_labelled * (errors <= PCK_THRESHOLD * max(box[2:] - box[:2])),
                labelled_counts + is_labelled,
            )
    joint_scores = (
        100 * correct_counts.reshape(-1, 2).sum(1) / labelled_counts.reshape(-1, 2).sum(1).clip(1)
    )
    overall = {"PCK@0.1": float(100 * correct_counts.sum() / max(labelled_counts.sum(), 1))}
    return overall | dict(zip(JOINT_NAMES, joint_scores.tolist(), strict=True))


def score_classification_clips(
    model: Model, clips: Sequence[ClassificationClip]
) -> tuple[ScoreTable, LabelPairs]:
    """Score every frame. A frame without detections has no class, and counts as an error."""
    pairs: LabelPairs = []
    canonical_names = collect_canonical_names(model.settings.labels.heads["collective"].names)
    for clip in clips:
        recognizer = Recognizer(model)
        for image, time, name in clip.read_frames():
            pairs.append(
                (
                    set(recognizer(image, time).collective),
                    {canonical_names.get(normalize_class_name(name), name)},
                )
            )
    counts = Counter(name for _, (name,) in pairs)
    correct_counts = Counter(name for predicted, true in pairs for name in predicted & true)
    return {
        "model": {
            "accuracy": 100 * correct_counts.total() / len(pairs),
            "mean of classes": 100
            * sum(correct_counts[n] / counts[n] for n in counts)
            / len(counts),
            "no answer": 100 * sum(not predicted for predicted, _ in pairs) / len(pairs),
        },
        "commonest class": {
            "accuracy": 100 * max(counts.values()) / len(pairs),
            "mean of classes": 100 / len(counts),
        },
    }, pairs
