"""Resize and GridSample of 8-bit maps, rewritten to copy all channels of a pixel at once.

ONNX Runtime stores such maps channels-last, but those two operators process one element at a time.
The transposes that are added here cancel against those that it inserts.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from par_export.graph_editor import GraphEditor, get_input, get_producer
from par_runtime.core import Array

TO_CHANNELS_LAST = (0, 2, 3, 1)
TO_CHANNELS_FIRST = (0, 3, 1, 2)
# The x and y offsets of the four pixels around a point, from the top left one
_CORNER_OFFSETS = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], np.float32)
_ZERO: Array = np.zeros(1, np.float32)
_HALF: Array = np.full(1, 0.5, np.float32)
_ONE: Array = np.ones(1, np.float32)


def _add_upsampling(
    editor: GraphEditor, pixels: ir.Value, parameters: Sequence[ir.Value]
) -> ir.Value:
    """Nearest-neighbour upsampling by 2 of `pixels` [B, H, W, C]. Returns [B, C, 2H, 2W]."""
    add = editor.add_node
    repeated = add("Concat", pixels, pixels, axis=3)
    shape = add("Mul", add("Shape", pixels), np.array([1, 2, 2, 1]))
    upsampled = add("Reshape", add("Concat", repeated, repeated, axis=2), shape)
    upsampled = add("Transpose", upsampled, perm=TO_CHANNELS_FIRST)
    return add("DequantizeLinear", upsampled, *parameters)


def _add_bilinear_weights(editor: GraphEditor, fractions: ir.Value) -> ir.Value:
    """Return the weights [..., 1, 4] of the corners, for the x and y `fractions` [..., 2]."""
    add = editor.add_node
    axis_weights = []
    for axis_mask, offsets in zip(np.eye(2, dtype=np.float32), _CORNER_OFFSETS, strict=True):
        # The fraction for a corner at offset 1, and one minus the fraction at offset 0
        slopes = axis_mask[:, None] * (2 * offsets - 1)
        axis_weights.append(add("Add", add("MatMul", fractions, slopes), 1 - offsets))
    return add("Unsqueeze", add("Mul", *axis_weights), np.array([3]))


def _add_bilinear_sampling(
    editor: GraphEditor, pixels: ir.Value, parameters: Sequence[ir.Value], grid: ir.Value
) -> ir.Value:
    """GridSample of `pixels` [1, H, W, C] as `roi_align` uses it: bilinear, with border padding."""
    add = editor.add_node
    size = add("Gather", add("Shape", pixels), np.array([2, 1]))  # width, height
    size = add("Cast", size, to=ir.DataType.FLOAT)
    max_xy = add("Sub", size, _ONE)
    xy = add("Add", add("Mul", grid, add("Mul", size, _HALF)), add("Mul", max_xy, _HALF))
    xy = add("Min", add("Max", xy, _ZERO), max_xy)
    top_left = add("Min", add("Floor", xy), add("Sub", max_xy, _ONE))

    strides = add("Concat", _ONE, add("Gather", size, np.array([0])), axis=0)
    stride_column = add("Unsqueeze", strides, np.array([1]))
    corner_strides = add("Mul", stride_column, np.ones_like(_CORNER_OFFSETS))
    top_left_indices = add("MatMul", top_left, corner_strides)
    indices = add("Add", top_left_indices, add("MatMul", strides, _CORNER_OFFSETS))
    indices = add("Cast", indices, to=ir.DataType.INT32)
    corners = add("Gather", add("Flatten", pixels, axis=3), indices)

    weights = _add_bilinear_weights(editor, add("Sub", xy, top_left))
    samples = add("MatMul", weights, add("DequantizeLinear", corners, *parameters))
    return add("Transpose", add("Squeeze", samples, np.array([3])), perm=TO_CHANNELS_FIRST)


def _is_nearest_upsampling_by_two(node: ir.Node) -> bool:
    if node.op_type != "Resize" or node.attributes.get_string("mode", "nearest") != "nearest":
        return False
    scales = node.inputs[2]
    if scales is None or scales.const_value is None:
        return False
    return np.array_equal(scales.const_value.numpy(), [1, 1, 2, 2])


def rewrite_resampling(editor: GraphEditor) -> None:
    """Replace each GridSample, and each nearest-neighbour upsampling by 2, that reads a DQ node."""
    for node in list(editor.graph):
        if node.op_type != "GridSample" and not _is_nearest_upsampling_by_two(node):
            continue
        producer = get_producer(get_input(node))
        if producer.op_type != "DequantizeLinear":
            continue
        pixels = editor.add_node("Transpose", get_input(producer), perm=TO_CHANNELS_LAST)
        parameters = get_input(producer, 1), get_input(producer, 2)  # scale, zero point
        if node.op_type == "GridSample":
            replacement = _add_bilinear_sampling(editor, pixels, parameters, get_input(node, 1))
        else:
            replacement = _add_upsampling(editor, pixels, parameters)
        node.outputs[0].replace_all_uses_with(replacement)
