"""The error of a quantized backbone relative to the fp32 one."""

import os

import numpy as np

from par_export.quantization.calibration import BOXES_PER_FRAME
from par_runtime.bundle import OnnxGraph, Settings
from par_runtime.core import Array, Arrays, InputError, compute_iou
from par_runtime.engines import CpuBackend

MIN_VALIDATION_PEOPLE = 20
MIN_MATCH_IOU = 0.5
# Just below a threshold, rounding may decide either way, so a value within these margins agrees.
SCORE_MARGIN = 0.05
VISUAL_ACTION_MARGIN = 0.1
MIN_VARIANCE = 1e-12


def _run_frames(graph: OnnxGraph, frames: list[Arrays]) -> list[Arrays]:
    backend = CpuBackend(graph, 0, os.process_cpu_count() or 1)
    return [backend.run(select_inputs(graph, frame), BOXES_PER_FRAME) for frame in frames]


def select_inputs(graph: OnnxGraph, frame: Arrays) -> Arrays:
    return {name: frame[name] for name in graph.inputs}


def _find_unmatched_detections(source: Arrays, target: Arrays, threshold: float) -> Array:
    """Return, for each detection in `source`, whether no detection in `target` overlaps it."""
    source_boxes = source["boxes"][source["scores"] >= threshold]
    target_boxes = target["boxes"][target["scores"] >= threshold - SCORE_MARGIN]
    best_ious: Array = compute_iou(source_boxes, target_boxes).max(1, initial=0)
    return best_ious < MIN_MATCH_IOU


def _compute_detection_error(
    expected: list[Arrays], actual: list[Arrays], threshold: float
) -> float:
    """Return the fraction of both sides' detections that the other side lacks."""
    is_unmatched = [
        _find_unmatched_detections(source, target, threshold)
        for source, target in zip(expected + actual, actual + expected, strict=True)
    ]
    return float(np.concatenate(is_unmatched).mean())


def _compute_label_error(expected: Array, actual: Array, thresholds: tuple[float, ...]) -> float:
    """Return the fraction of both sides' predicted labels that the other side rejects."""
    margins = np.stack([expected, actual]) - thresholds
    is_predicted = margins >= 0
    is_rejected = margins[::-1] < -VISUAL_ACTION_MARGIN
    return float((is_predicted & is_rejected).sum() / max(is_predicted.sum(), 1))


def _compute_embedding_error(expected: Array, actual: Array) -> float:
    """Return the mean squared error, as a fraction of the variance of `expected`."""
    return float(np.square(actual - expected).mean() / max(expected.var(0).mean(), MIN_VARIANCE))


class QuantizationEvaluator:
    """Compares quantized backbones with `float_graph` on `frames`.

    Raises `InputError` if `float_graph` detects too few people in them.
    """

    def __init__(self, float_graph: OnnxGraph, frames: list[Arrays], settings: Settings) -> None:
        self._settings = settings
        self._frames = frames
        self._detections: list[Arrays] = []  # Empty if the backbone has no detector.
        self._person_frames = frames  # the inputs for which per-person outputs are compared
        self._person_masks = [np.ones(BOXES_PER_FRAME, bool)] * len(frames)
        if "scores" in float_graph.outputs:
            self._detect_people(float_graph)
        self._person_outputs = self._compute_person_outputs(float_graph)

    def _detect_people(self, float_graph: OnnxGraph) -> None:
        """Select the people that `float_graph` detects, for every graph to take as input boxes."""
        self._detections = _run_frames(float_graph, self._frames)
        threshold = self._settings.detection.threshold
        self._person_masks = [outputs["scores"] >= threshold for outputs in self._detections]
        person_count = np.count_nonzero(self._person_masks)
        if person_count < MIN_VALIDATION_PEOPLE:
            raise InputError(
                f"int8 cannot be validated on these frames: the model detects {person_count} "
                f"people in them, and the minimum is {MIN_VALIDATION_PEOPLE}"
            )
        self._person_frames = [
            frame | {"given": outputs["boxes"], "use_given": np.ones(1, np.float32)}
            for frame, outputs in zip(self._frames, self._detections, strict=True)
        ]

    def _compute_person_outputs(self, graph: OnnxGraph) -> Arrays:
        """Return each output of `graph`, with a row for each selected person of every frame."""
        pairs = list(zip(_run_frames(graph, self._person_frames), self._person_masks, strict=True))
        return {
            name: np.concatenate([outputs[name][mask] for outputs, mask in pairs])
            for name in graph.outputs
        }

    def measure_errors(self, quantized_graph: OnnxGraph) -> dict[str, float]:
        """Return the errors in percentage points, by the keys that the manifest stores."""
        errors = {}
        if self._detections:
            detections = _run_frames(quantized_graph, self._frames)
            threshold = self._settings.detection.threshold
            errors["people"] = _compute_detection_error(self._detections, detections, threshold)
        expected = self._person_outputs
        actual = self._compute_person_outputs(quantized_graph)
        if visual_actions := self._settings.labels.visual_actions:
            thresholds = visual_actions.thresholds
            errors["cues"] = _compute_label_error(expected["cues"], actual["cues"], thresholds)
        errors["appearance"] = _compute_embedding_error(
            expected["appearance"], actual["appearance"]
        )
        return {name: round(100 * fraction, 2) for name, fraction in errors.items()}
