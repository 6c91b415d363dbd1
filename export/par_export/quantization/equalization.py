"""Cross-layer equalization: rescaling of channels, so that a large one does not set the range."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from par_export.graph_editor import GraphEditor, get_constant_input
from par_export.quantization.node_selection import CHANNELWISE_OPERATORS, has_quantized_output
from par_runtime.core import Array, Arrays

# Bounds of the factor by which a channel is divided
MIN_CHANNEL_SCALE = 0.5
MAX_CHANNEL_SCALE = 100
MIN_TARGET_MAGNITUDE = 1e-6

ChannelGroup = list[ir.Node]  # nodes whose outputs must all be rescaled by the same factors


def _list_consumers(group: ChannelGroup) -> list[ir.Node]:
    return [consumer for node in group for consumer in node.outputs[0].consumers()]


def _find_channel_groups(nodes: list[ir.Node]) -> list[ChannelGroup]:
    """Return the groups in `nodes` that only convolutions write to and read from."""
    groups_by_output: dict[ir.Value | None, ChannelGroup] = {}
    for node in nodes:
        group = [node]
        if node.op_type in CHANNELWISE_OPERATORS:
            for value in node.inputs:
                upstream = groups_by_output.get(value, [])
                group = [member for member in upstream if member not in group] + group
        groups_by_output |= {member.outputs[0]: group for member in group}
    unique_groups = {id(group): group for group in groups_by_output.values()}.values()
    return [
        group
        for group in unique_groups
        if all(node.op_type in {"Conv", *CHANNELWISE_OPERATORS} for node in group)
        and all(node.op_type == "Conv" or node in group for node in _list_consumers(group))
    ]


def _measure_channel_magnitudes(
    editor: GraphEditor, values: list[ir.Value], calibration_inputs: Sequence[Arrays]
) -> dict[ir.Value, Array]:
    """Return the largest absolute value of each channel of `values` [B, C, H, W]."""
    magnitudes: dict[ir.Value, Array] = dict.fromkeys(values, np.zeros(1))
    for results in map(editor.create_runner(values), calibration_inputs):
        for value in values:
            magnitudes[value] = np.maximum(magnitudes[value], np.abs(results[value]).max((0, 2, 3)))
    return magnitudes


def _rescale_group(editor: GraphEditor, group: ChannelGroup, magnitudes: Array) -> None:
    """Divide the channels of `group` towards their median, and multiply the consumers' weights."""
    consumers = [node for node in _list_consumers(group) if node.op_type == "Conv"]
    target = max(np.median(magnitudes), magnitudes.max() / MAX_CHANNEL_SCALE, MIN_TARGET_MAGNITUDE)
    scales = np.maximum(magnitudes / target, MIN_CHANNEL_SCALE)
    # A depthwise convolution absorbs any scale, since it has a weight scale for each channel.
    if any(conv.attributes.get_int("group", 1) == 1 for conv in consumers):
        scales = np.sqrt(scales)
    for conv in consumers:
        weight = get_constant_input(conv, 1)
        group_count = conv.attributes.get_int("group", 1)
        weight_scales = scales.reshape(group_count, -1, 1, 1).repeat(len(weight) // group_count, 0)
        editor.set_input(conv, 1, (weight * weight_scales).astype(weight.dtype))
    for conv in (node for node in group if node.op_type == "Conv"):
        for index in range(1, len(conv.inputs)):  # the weight, and any bias
            parameter = get_constant_input(conv, index)
            editor.set_input(conv, index, (parameter.T / scales).T.astype(parameter.dtype))


def equalize_channels(
    editor: GraphEditor, nodes: list[ir.Node], calibration_inputs: Sequence[Arrays]
) -> None:
    """Rescale the channels between the convolutions in `nodes`. The graph's outputs stay equal."""
    groups = _find_channel_groups(nodes)
    values = [node.outputs[0] for group in groups for node in group if has_quantized_output(node)]
    magnitudes = _measure_channel_magnitudes(editor, values, calibration_inputs)
    for group in groups:
        measured = [magnitudes[node.outputs[0]] for node in group if has_quantized_output(node)]
        _rescale_group(editor, group, np.max(measured, 0))
