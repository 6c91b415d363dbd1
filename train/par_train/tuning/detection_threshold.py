"""Choose the detection threshold and the static score margin on validation images."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from par_runtime.bundle import Settings
from par_runtime.core import MAX_PEOPLE, Array, compute_iou
from par_runtime.preprocessing import Letterbox
from par_train.datasets import load_annotated_image
from par_train.inference import BackboneExportModule
from par_train.metrics import compute_detection_scores
from par_train.models import Network
from par_train.schema import AnnotatedImage

DETECTION_THRESHOLDS = np.arange(0.2, 0.8, 0.025).round(3).tolist()
MATCH_IOU = 0.5
MIN_PEOPLE_PER_SOURCE = 60
# The fraction of people who stay where they first appeared: 28% in JRDB-PAR's training tracks and
# 35% in Social-CAD's, where some cameras move. A false positive on an object always does.
STATIC_PERSON_FRACTION = 0.4
SCORE_BIN_WIDTH = 0.15  # of the bins on either side of the threshold
MIN_BIN_COUNT = 30  # of true and of false positives


class ImageDetections(NamedTuple):
    boxes: Array
    scores: Array
    true_boxes: Array


class DetectionThresholdResult(NamedTuple):
    settings: Settings
    objective: float  # the mean F1 over sources
    f1: list[float]  # of each source


@torch.inference_mode()
def detect_in_images(network: Network, images: Sequence[AnnotatedImage]) -> list[ImageDetections]:
    """A detection that matches only an ignored box gets a score of 0."""
    module = BackboneExportModule(network.backbone).eval()
    placeholder_boxes = torch.zeros(MAX_PEOPLE, 4)
    use_external_boxes = torch.zeros(1)
    detections = []
    for image in images:
        letterbox = Letterbox(image.size, network.settings.input.sizes)
        pixels = torch.from_numpy(letterbox(load_annotated_image(image)))
        fractions, scores, *_ = module(pixels, placeholder_boxes, use_external_boxes)
        boxes = letterbox.to_source(fractions.numpy())
        labelled_boxes = image.boxes * (image.size * 2)
        is_match = compute_iou(boxes, labelled_boxes) >= MATCH_IOU
        is_counted = is_match[:, ~image.ignore].any(1) | ~is_match.any(1)
        true_boxes = labelled_boxes[~image.ignore]
        detections.append(ImageDetections(boxes, scores.numpy() * is_counted, true_boxes))
    return detections


def compute_f1(detections: Sequence[ImageDetections], threshold: float) -> float:
    pairs = [(boxes[scores >= threshold], true_boxes) for boxes, scores, true_boxes in detections]
    return compute_detection_scores(pairs)["F1"]


def compute_static_score_margin(detections: Sequence[ImageDetections], threshold: float) -> float:
    """Return the rise in score that offsets the evidence of never moving, or 0 if it is unknown.

    The log odds of a true positive are taken to be linear in the score near `threshold`.
    """
    scores = np.concatenate([scores for _, scores, _ in detections])
    best_ious = [compute_iou(boxes, truth).max(1, initial=0) for boxes, _, truth in detections]
    is_true_positive = np.concatenate(best_ious) >= MATCH_IOU
    log_odds, mean_scores = [], []
    for bin_start in (threshold - SCORE_BIN_WIDTH, threshold):
        in_bin = (scores >= bin_start) & (scores < bin_start + SCORE_BIN_WIDTH)
        true_count = (in_bin & is_true_positive).sum()
        false_count = (in_bin & ~is_true_positive).sum()
        if min(true_count, false_count) < MIN_BIN_COUNT:
            return 0.0
        log_odds.append(np.log(true_count / false_count))
        mean_scores.append(scores[in_bin].mean())
    slope = (log_odds[1] - log_odds[0]) / (mean_scores[1] - mean_scores[0])
    margin = -np.log(STATIC_PERSON_FRACTION) / max(slope, 1 / SCORE_BIN_WIDTH)
    return round(float(margin), 3)


def _merge_small_sources(sources: list[list[ImageDetections]]) -> list[list[ImageDetections]]:
    """Sources with few people, such as empty backgrounds, count together as one."""
    large_sources, remainder = [], []
    for source in sources:
        if sum(len(image.true_boxes) for image in source) >= MIN_PEOPLE_PER_SOURCE:
            large_sources.append(source)
        else:
            remainder += source
    return [*large_sources, remainder] if remainder else large_sources


def choose_detection_threshold(
    network: Network, sources: Sequence[Sequence[AnnotatedImage]]
) -> DetectionThresholdResult:
    """Choose the threshold with the best mean F1 over `sources`."""
    detections = [detect_in_images(network, images) for images in sources]
    merged_sources = _merge_small_sources(detections)
    objectives = [
        fmean(compute_f1(source, threshold) for source in merged_sources)
        for threshold in DETECTION_THRESHOLDS
    ]
    threshold = DETECTION_THRESHOLDS[np.argmax(objectives)]
    all_detections = [image for source in detections for image in source]
    margin = compute_static_score_margin(all_detections, threshold)
    detection = replace(network.settings.detection, threshold=threshold, static_score_margin=margin)
    settings = replace(network.settings, detection=detection)
    f1_scores = [compute_f1(source, threshold) for source in detections]
    return DetectionThresholdResult(settings, max(objectives), f1_scores)
