"""Stored inputs with PyTorch's outputs, and the comparison that engines and exports must pass."""

import io
from typing import NamedTuple

import cv2
import numpy as np

from par_runtime.bundle.manifest import Bundle
from par_runtime.bundle.onnx_graph import OnnxGraph
from par_runtime.core import Array, Arrays, Size, compute_iou
from par_runtime.preprocessing import Letterbox

REFERENCE_FILE = "probe.npz"
# The error limit, as a fraction of the largest expected value (or of 1, if that is larger).
# 8-bit graphs have a few outliers, so their error and scale are root mean squares.
TOLERANCE = {"fp32": 1e-3, "fp16": 3e-2, "int8": 0.15, "uint8": 0.15}
MIN_COMPARED_SCORE = 0.5
IOU_ERROR_WEIGHT = 0.1


class ReferenceCase(NamedTuple):
    inputs: Arrays
    expected: Arrays


def letterbox_reference_image(image: Array, size: Size) -> Array:
    """Return `image` as a backbone input of `size`."""
    return Letterbox((image.shape[1], image.shape[0]), [size])(image)


def _get_key(graph_name: str, size: Size | None) -> str:
    return graph_name if size is None else f"{graph_name}-{size[0]}x{size[1]}"


def serialize_reference_cases(
    image: Array, cases: dict[tuple[str, Size | None], list[ReferenceCase]]
) -> bytes:
    """`cases` is keyed by graph name and input size. Each "image" input is `image`, letterboxed."""
    arrays: Arrays = {"picture": cv2.imencode(".png", image)[1]}
    for (graph_name, size), graph_cases in cases.items():
        for index, case in enumerate(graph_cases):
            for field, tensors in case._asdict().items():
                prefix = f"{_get_key(graph_name, size)}/{index}/{field}/"
                arrays |= {prefix + name: tensors[name] for name in tensors if name != "image"}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def load_reference_cases(bundle: Bundle, graph: OnnxGraph) -> list[ReferenceCase]:
    cases: dict[str, ReferenceCase] = {}
    with np.load(io.BytesIO(bundle.read_file(REFERENCE_FILE))) as arrays:
        for path in arrays:
            if path.startswith(_get_key(graph.name, graph.size) + "/"):
                _, index, field, name = path.split("/")
                case = cases.setdefault(index, ReferenceCase({}, {}))
                getattr(case, field)[name] = arrays[path]
        if graph.size:
            image = cv2.imdecode(arrays["picture"], cv2.IMREAD_COLOR)
            assert image is not None
            for case in cases.values():
                case.inputs["image"] = letterbox_reference_image(image, graph.size)
    return list(cases.values())


def _measure_detection_error(source: Arrays, target: Arrays) -> float:
    """Return the largest distance from a confident `source` detection to its nearest `target`."""
    is_confident = source["scores"] > MIN_COMPARED_SCORE
    score_errors = np.abs(source["scores"][is_confident, None] - np.abs(target["scores"]))
    box_errors = 1 - compute_iou(source["boxes"][is_confident], target["boxes"])
    distances = np.maximum(score_errors, IOU_ERROR_WEIGHT * box_errors)
    return float(distances.min(1).max(initial=0))


def _compute_max_norm(values: Array) -> float:
    return float(np.abs(values).max(initial=0))


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def measure_errors(case: ReferenceCase, actual: Arrays, precision: str) -> dict[str, float]:
    """Return the error of each output in `actual`, on the scale of `TOLERANCE`."""
    expected = case.expected
    if not_finite := [name for name in expected if not np.isfinite(actual[name]).all()]:
        return dict.fromkeys(not_finite, np.inf)
    if "scores" in expected and not case.inputs.get("use_given", [0])[0]:
        # Rounding may reorder detections of nearly equal score, so they are compared as sets.
        missing_error = _measure_detection_error(expected, actual)
        extra_error = _measure_detection_error(actual, expected)
        errors = {"people": max(missing_error, extra_error)}
        if "use_given" not in case.inputs:
            difference = np.sort(np.abs(expected["scores"])) - np.sort(np.abs(actual["scores"]))
            errors["scores"] = _compute_max_norm(difference)
        return errors
    norm = _compute_rms if "int8" in precision else _compute_max_norm
    return {
        name: norm(actual[name] - value) / max(norm(value), 1)
        for name, value in expected.items()
        if name != "scores"
    }


def describe_mismatch(case: ReferenceCase, actual: Arrays, precision: str) -> str | None:
    """Return a message if an output in `actual` exceeds the tolerance of `precision`."""
    name, error = max(measure_errors(case, actual, precision).items(), key=lambda item: item[1])
    limit = TOLERANCE[precision]
    return f"{name} has an error of {error:.2g}; the limit is {limit:g}" if error > limit else None
