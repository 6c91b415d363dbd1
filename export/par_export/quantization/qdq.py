"""Quantization of a backbone's convolutions, as QuantizeLinear and DequantizeLinear (Q/DQ) nodes.

Weights are signed and symmetric, with a scale for each output channel. In "int8" the activations
are symmetric too, as TensorRT requires. ONNX Runtime runs that form slowly, because it fuses a ReLU
into its convolution only if the range starts at zero. "uint8" is therefore the form for CPUs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from par_export.graph_editor import GraphEditor, get_input
from par_export.quantization.equalization import equalize_channels
from par_export.quantization.node_selection import has_quantized_output, select_quantized_nodes
from par_export.quantization.packed_stem import pack_stem
from par_export.quantization.resampling import rewrite_resampling
from par_export.quantization.weights import MAX_INT8, quantize_weights
from par_runtime.core import Array, Arrays

OPSET = 19  # the first in which scales may be fp16
SCALE_PRESERVING_OPERATORS = {"Resize", "MaxPool"}
SAMPLES_PER_FRAME = 4096  # of each tensor; the few values beyond their range are clipped
MIN_RANGE_END = 0.01
MAX_UINT8 = 255


class _QuantizationParameters(NamedTuple):
    scale: Array
    zero_point: Array


def _collect_statistics(
    editor: GraphEditor, values: list[ir.Value], calibration_inputs: Sequence[Arrays]
) -> tuple[dict[ir.Value, list[Array]], dict[ir.Value, Array]]:
    """Return random samples, and the mean of each channel, for `values` [B, C, H, W]."""
    rng = np.random.default_rng(0)
    samples: dict[ir.Value, list[Array]] = {value: [] for value in values}
    means: dict[ir.Value, Array] = dict.fromkeys(values, np.zeros(1))
    for results in map(editor.create_runner(samples), calibration_inputs):
        for value in samples:
            samples[value].append(rng.choice(results[value].ravel(), SAMPLES_PER_FRAME))
            frame_mean = results[value].mean((0, 2, 3), float)
            means[value] = means[value] + frame_mean / len(calibration_inputs)
    return samples, means


def _compute_parameters(samples: Array, precision: str) -> _QuantizationParameters:
    """Return the parameters of the smallest range that includes `samples` and zero."""
    low = float(samples.min(initial=0))
    high = float(samples.max(initial=MIN_RANGE_END))
    if precision == "int8":
        scale = max(high, -low) / MAX_INT8
        return _QuantizationParameters(np.array(scale, samples.dtype), np.zeros((), np.int8))
    scale = (high - low) / MAX_UINT8
    zero_point = round(-low / scale)
    return _QuantizationParameters(np.array(scale, samples.dtype), np.array(zero_point, np.uint8))


def _add_qdq(editor: GraphEditor, parameters: _QuantizationParameters, value: ir.Value) -> ir.Value:
    quantized = editor.add_node("QuantizeLinear", value, *parameters)
    return editor.add_node("DequantizeLinear", quantized, *parameters)


def quantize_graph(onnx: bytes, calibration_inputs: Sequence[Arrays], precision: str) -> bytes:
    """Return the graph in `precision`. "uint8" needs an fp32 graph; "int8" accepts fp16 too."""
    editor = GraphEditor.from_bytes(onnx)
    editor.graph.opset_imports[""] = OPSET
    nodes = select_quantized_nodes(editor.graph)
    equalize_channels(editor, nodes, calibration_inputs)

    producers = [node for node in nodes if has_quantized_output(node)]
    activations = [node.outputs[0] for node in producers]
    stem, *convolutions = (node for node in nodes if node.op_type == "Conv")
    conv_inputs = [get_input(conv) for conv in convolutions]
    samples, means = _collect_statistics(editor, activations + conv_inputs, calibration_inputs)

    parameters: dict[ir.Value, _QuantizationParameters] = {}
    for node, value in zip(producers, activations, strict=True):
        if node.op_type in SCALE_PRESERVING_OPERATORS:
            parameters[value] = parameters[get_input(node)]
        else:
            parameters[value] = _compute_parameters(np.concatenate(samples[value]), precision)
    for value in activations:
        editor.insert_after(value, partial(_add_qdq, editor, parameters[value]))
    for conv, value in zip(convolutions, conv_inputs, strict=True):
        quantize_weights(editor, conv, means[value], precision)
    if precision == "uint8":
        pack_stem(editor, stem, activations[0], calibration_inputs[0])
        rewrite_resampling(editor)
    return editor.serialize()
