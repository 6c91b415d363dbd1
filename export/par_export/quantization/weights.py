"""Symmetric per-channel quantization of a convolution's weights, with bias correction."""

import numpy as np
import onnx_ir as ir

from par_export.graph_editor import GraphEditor, get_constant_input
from par_runtime.core import Array

MAX_INT8 = 127
# A scale far smaller than the bias would overflow the 32-bit accumulator.
MIN_SCALE_PER_BIAS = 1e-5
MIN_SCALE = 1e-6


def get_bias(conv: ir.Node) -> Array:
    return get_constant_input(conv, 2) if len(conv.inputs) > 2 else np.zeros((), np.float32)


def _compute_weight_ranges(weight: Array, precision: str) -> Array:
    """Return, for each output channel, the value that maps to `MAX_INT8`.

    Without VNNI, x86 sums the products of two adjacent input channels in 16 bits, with saturation.
    That cannot saturate if the sum of the two weights is within the range too.
    """
    ranges: Array = np.abs(weight).max((1, 2, 3))
    if precision == "uint8" and weight.shape[1] > 1:
        pair_sums = weight[:, :-1:2] + weight[:, 1::2]
        ranges = np.maximum(ranges, np.abs(pair_sums).max((1, 2, 3)))
    return ranges


def _compute_mean_output_error(conv: ir.Node, weight_error: Array, input_mean: Array) -> Array:
    """Return the mean error of each output channel that `weight_error` [O, I, H, W] causes."""
    group_count = conv.attributes.get_int("group", 1)
    kernel_errors = weight_error.sum((2, 3)).reshape(group_count, -1, weight_error.shape[1])
    output_errors: Array = kernel_errors @ input_mean.reshape(group_count, -1, 1)
    return output_errors.ravel()


def quantize_weights(editor: GraphEditor, conv: ir.Node, input_mean: Array, precision: str) -> None:
    """Store the weight of `conv` in int8, and correct its bias for the channel means of its input.

    `precision` is that of the activations.
    """
    dtype = get_constant_input(conv, 1).dtype
    weight = get_constant_input(conv, 1).astype(float)
    bias = get_bias(conv).astype(float)
    min_scales = MIN_SCALE_PER_BIAS * np.abs(bias) + MIN_SCALE
    scales = np.maximum(_compute_weight_ranges(weight, precision) / MAX_INT8, min_scales)
    scales = scales.astype(dtype)
    channel_scales = scales[:, None, None, None]
    quantized = np.rint(weight / channel_scales).clip(-MAX_INT8, MAX_INT8)
    weight_error = quantized * channel_scales - weight
    bias = (bias - _compute_mean_output_error(conv, weight_error, input_mean)).astype(dtype)

    zero_points = np.zeros(len(scales), np.int8)
    operands = quantized.astype(np.int8), scales, zero_points
    editor.set_input(conv, 1, editor.add_node("DequantizeLinear", *operands, axis=0))
    if dtype == np.float16:
        # ONNX Runtime would divide a convolution's bias by the scales in fp16, and overflow.
        conv.resize_inputs(2)
        channel_bias = bias[:, None, None]
        editor.insert_after(conv.outputs[0], lambda x: editor.add_node("Add", x, channel_bias))
    else:
        editor.set_input(conv, 2, bias)
