"""Quantization of the backbone for CPUs and for TensorRT, within an error limit."""

from dataclasses import replace
from typing import NamedTuple

from par_export.quantization.calibration import CalibrationFrames
from par_export.quantization.evaluation import QuantizationEvaluator, select_inputs
from par_export.quantization.qdq import quantize_graph
from par_runtime.bundle import OnnxGraph, Settings
from par_runtime.core import BundleError

MAX_QUANTIZATION_ERROR = 5.0  # percentage points


class QuantizedBackbone(NamedTuple):
    onnx: bytes
    errors: dict[str, float]  # from `QuantizationEvaluator.measure_errors`


def quantize_backbone(
    fp32_graph: OnnxGraph, fp16_onnx: bytes, frames: CalibrationFrames, settings: Settings
) -> dict[str, QuantizedBackbone]:
    """Return the backbone in "uint8", from `fp32_graph`, and in "int8", from `fp16_onnx`.

    Raises `BundleError` if any error exceeds `MAX_QUANTIZATION_ERROR`.
    """
    evaluator = QuantizationEvaluator(fp32_graph, frames.validation, settings)
    calibration_inputs = [select_inputs(fp32_graph, frame) for frame in frames.calibration]
    backbones = {}
    for precision, float_onnx in (("uint8", fp32_graph.onnx), ("int8", fp16_onnx)):
        onnx = quantize_graph(float_onnx, calibration_inputs, precision)
        errors = evaluator.measure_errors(replace(fp32_graph, precision=precision, onnx=onnx))
        for name, points in errors.items():
            if not points <= MAX_QUANTIZATION_ERROR:  # This includes NaN.
                raise BundleError(
                    f"the backbone's quantization error in {precision} is {points} points for "
                    f"{name}; the limit is {MAX_QUANTIZATION_ERROR:g}"
                )
        backbones[precision] = QuantizedBackbone(onnx, errors)
    return backbones
