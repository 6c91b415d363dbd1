"""Selection of each label's decision threshold on validation data."""

import functools
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from par_runtime.bundle import DISABLED_THRESHOLD, LabelSet
from par_runtime.core import MAX_PEOPLE, Array, get_image_size
from par_runtime.pipeline import AppearanceRefiner, create_preprocessor, describe_boxes
from par_runtime.recognition import LabelDecoder
from par_train.datasets import load_annotated_image
from par_train.inference import TorchModel
from par_train.models import Network
from par_train.schema import DEFAULT_LABEL_THRESHOLD, AnnotatedImage, normalize_class_name
from par_train.tuning.predictions import OutOfFoldPredictions, stack_predictions

LABEL_THRESHOLDS = (0.8, 0.7, 0.6, 0.5, 0.45, 0.4, 0.35, 0.3)
# Lower thresholds for actions raise F1 on the clips that selected them, and lower it on others.
MIN_THRESHOLD_BY_HEAD = {"actions": 0.5, "activities": 0.3}
MIN_TRUE_POSITIVES = 10
# F1 alone would predict a common class, such as "holding sth", for nearly everyone.
MIN_PRECISION = 0.5

VISUAL_ACTION_THRESHOLDS = np.arange(0.25, 0.8, 0.05)
MIN_VISUAL_ACTION_POSITIVES = 2 * MIN_TRUE_POSITIVES
F1_NOISE = 0.02  # F1 scores that differ by less than this are not distinguishable.


def compute_mean_f1(labels: LabelSet, probabilities: Array, targets: Array) -> float:
    """Return the mean over rows of the F1 of the decoded labels. NaN `targets` are ignored."""
    is_predicted = LabelDecoder(labels)(probabilities) & ~np.isnan(targets)
    is_positive = targets == 1
    true_positives = (is_predicted & is_positive).sum(1)
    label_counts = is_predicted.sum(1) + is_positive.sum(1)
    f1 = np.where(label_counts, 2 * true_positives / np.maximum(label_counts, 1), 1)
    return float(f1.mean())


def _is_threshold_reliable(threshold: float, probabilities: Array, targets: Array) -> bool:
    """Return whether one class has enough true positives and precision at `threshold`."""
    is_correct = targets[(probabilities >= threshold) & ~np.isnan(targets)]
    return bool(is_correct.sum() >= MIN_TRUE_POSITIVES and is_correct.mean() >= MIN_PRECISION)


def choose_label_thresholds(
    head: str, labels: LabelSet, clips: Sequence[OutOfFoldPredictions], required_classes: Set[str]
) -> LabelSet:
    """Give each class, the most frequent first, the threshold with the best F1, or disable it.

    Exclusive classes, and those with a normalized name in `required_classes`, are never disabled.
    """
    probabilities, targets = stack_predictions(clips, head)
    is_labelled = ~np.isnan(targets).all(1)
    probabilities = probabilities[is_labelled]
    targets = targets[is_labelled]
    thresholds = []
    for name in labels.names:
        is_kept = normalize_class_name(name) in required_classes or name in labels.exclusive_classes
        thresholds.append(DEFAULT_LABEL_THRESHOLD if is_kept else DISABLED_THRESHOLD)

    def score_threshold(column: int, threshold: float) -> float:
        candidate = (*thresholds[:column], threshold, *thresholds[column + 1 :])
        return compute_mean_f1(replace(labels, thresholds=candidate), probabilities, targets)

    positive_counts = (targets == 1).sum(0)
    for column in np.argsort(-positive_counts, kind="stable").tolist():
        candidates = [
            threshold
            for threshold in LABEL_THRESHOLDS
            if threshold >= MIN_THRESHOLD_BY_HEAD[head]
            and _is_threshold_reliable(threshold, probabilities[:, column], targets[:, column])
        ]
        if candidates:
            score = functools.partial(score_threshold, column)
            thresholds[column] = max([thresholds[column], *candidates], key=score)
    return replace(labels, thresholds=tuple(thresholds))


def _fit_threshold(scores: Array, is_positive: Array) -> float:
    """Return the mean of the reliable thresholds, weighted by a softmax of their F1."""
    is_predicted = scores >= VISUAL_ACTION_THRESHOLDS[:, None]
    predicted_counts = is_predicted.sum(1)
    true_positives = (is_predicted & is_positive).sum(1)
    is_precise = true_positives >= MIN_PRECISION * predicted_counts
    is_reliable = is_precise & (true_positives >= MIN_TRUE_POSITIVES)
    if not is_reliable.any():
        return DISABLED_THRESHOLD
    f1 = 2 * true_positives / (predicted_counts + is_positive.sum())
    weights = softmax(f1[is_reliable] / F1_NOISE)
    return round(float(weights @ VISUAL_ACTION_THRESHOLDS[is_reliable]), 2)


def fit_visual_action_thresholds(
    labels: LabelSet, probabilities: Array, targets: Array
) -> LabelSet:
    """A class with too few positives keeps its threshold. `targets` are NaN where unknown."""
    thresholds = list(labels.thresholds)
    is_posture = np.isin(labels.names, labels.exclusive_classes)
    scores = np.where(is_posture, LabelDecoder(labels)(probabilities), probabilities)
    for column, class_targets in enumerate(targets.T):
        is_labelled = ~np.isnan(class_targets)
        is_positive = class_targets[is_labelled] == 1
        if is_positive.sum() >= MIN_VISUAL_ACTION_POSITIVES:
            thresholds[column] = _fit_threshold(scores[is_labelled, column], is_positive)
    return replace(labels, thresholds=tuple(thresholds))


def _predict_visual_actions(model: TorchModel, image: AnnotatedImage) -> Array:
    """Return probabilities [N, classes] for the first `MAX_PEOPLE` ground-truth boxes."""
    pixels = load_annotated_image(image)
    size = get_image_size(pixels)
    boxes = image.boxes[:MAX_PEOPLE] * (size * 2)
    preprocessor = create_preprocessor(model, size, panorama=False)
    preprocessor.load_frame(pixels)
    people = describe_boxes(preprocessor, boxes, np.ones(len(boxes)))
    AppearanceRefiner(model.settings, preprocessor).refine(people)
    assert people.visual_actions is not None
    return people.visual_actions


def choose_visual_action_thresholds(
    network: Network, images: Sequence[AnnotatedImage]
) -> LabelSet | None:
    """Return the network's visual actions, with thresholds fitted to the validation `images`."""
    labels = network.settings.labels.visual_actions
    images = [image for image in images if image.has_action_labels]
    if labels is None or not images:
        return labels
    model = TorchModel(network)
    probabilities = np.concatenate([_predict_visual_actions(model, image) for image in images])
    targets = np.concatenate([image.action_labels[:MAX_PEOPLE] for image in images])
    return fit_visual_action_thresholds(labels, probabilities, targets)
