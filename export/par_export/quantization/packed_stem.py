"""A first convolution that reads the image's bytes directly, as 12 channels of four pixels.

That avoids the conversion to floats, and CPUs convolve three channels slowly.
"""

import math

import numpy as np
import onnx_ir as ir

from par_export.graph_editor import GraphEditor, get_constant_input, get_input, get_producer
from par_export.quantization.resampling import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from par_export.quantization.weights import get_bias, quantize_weights
from par_runtime.core import Array, Arrays

STEM_STRIDE = 2
INPUT_PIXELS_PER_PACK = 4
OUTPUT_PIXELS_PER_PACK = INPUT_PIXELS_PER_PACK // STEM_STRIDE
PACKED_CHANNELS = 3 * INPUT_PIXELS_PER_PACK
PIXEL_ZERO_POINT = 115  # near the mean pixel value, with which the float convolution pads
FINITE_DIFFERENCE_STEP = 100  # in grey levels


def _measure_normalization(
    editor: GraphEditor, normalized: ir.Value, example_inputs: Arrays
) -> tuple[Array, Array]:
    """Return a pixel of `normalized` at `PIXEL_ZERO_POINT`, and its Jacobian.

    The Jacobian's axes are the image's channel and the channel of `normalized`.
    """
    run_graph = editor.create_runner([normalized])
    # Grey, then grey with each channel raised in turn
    colours = PIXEL_ZERO_POINT + FINITE_DIFFERENCE_STEP * np.eye(4, 3, -1)
    pixels = []
    for colour in colours:
        image = np.full_like(example_inputs["image"], colour)
        pixels.append(run_graph(example_inputs | {"image": image})[normalized][0, :, 0, 0])
    grey, *raised = pixels
    return grey, (np.array(raised) - grey) / FINITE_DIFFERENCE_STEP


def _pack_weight(weight: Array) -> tuple[Array, tuple[int, ...]]:
    """Return the packed convolution's weight and pads, for a square `weight` [O, 3, K, K].

    It has O output channels for each of the `OUTPUT_PIXELS_PER_PACK` pixels.
    """
    channel_count, _, kernel_size, _ = weight.shape
    radius = kernel_size // 2
    packs_before = math.ceil(radius / INPUT_PIXELS_PER_PACK)
    packs_after = (STEM_STRIDE + radius) // INPUT_PIXELS_PER_PACK
    width = INPUT_PIXELS_PER_PACK * (packs_before + 1 + packs_after)
    widened = np.zeros((OUTPUT_PIXELS_PER_PACK, channel_count, kernel_size, width, 3), np.float32)
    for pixel_index in range(OUTPUT_PIXELS_PER_PACK):
        start = INPUT_PIXELS_PER_PACK * packs_before + STEM_STRIDE * pixel_index - radius
        columns = slice(start, start + kernel_size)
        widened[pixel_index, :, :, columns] = weight.transpose(TO_CHANNELS_LAST)
    shape = OUTPUT_PIXELS_PER_PACK * channel_count, kernel_size, -1, PACKED_CHANNELS
    pads = radius, packs_before, radius, packs_after
    return widened.reshape(shape).transpose(TO_CHANNELS_FIRST), pads


def _add_packed_image(editor: GraphEditor) -> ir.Value:
    """Return the image as [1, 12, H, W / 4], less `PIXEL_ZERO_POINT`."""
    image = next(value for value in editor.graph.inputs if value.name == "image")
    packed = editor.add_node("Reshape", image, np.array([0, -1, PACKED_CHANNELS]))
    packed = editor.add_node("Unsqueeze", packed, np.array([0]))
    packed = editor.add_node("Transpose", packed, perm=TO_CHANNELS_FIRST)
    scale = np.ones((), np.float32)
    return editor.add_node("DequantizeLinear", packed, scale, np.array(PIXEL_ZERO_POINT, np.uint8))


def pack_stem(
    editor: GraphEditor, stem: ir.Node, activation: ir.Value, example_inputs: Arrays
) -> None:
    """Replace `stem` and the normalization before it, if it has stride 2 and "same" padding.

    `activation` is the first quantized tensor after `stem`. It is unpacked between its Q and DQ.
    """
    weight = get_constant_input(stem, 1)
    channel_count, _, kernel_size, _ = weight.shape
    strides = tuple(stem.attributes.get_ints("strides", ()))
    pads = tuple(stem.attributes.get_ints("pads", ()))
    if strides != (STEM_STRIDE,) * 2 or pads != (kernel_size // 2,) * 4:
        return
    grey, jacobian = _measure_normalization(editor, get_input(stem), example_inputs)
    (quantize_node,) = activation.consumers()
    packed_weight, packed_pads = _pack_weight(np.einsum("ochw,bc->obhw", weight, jacobian))
    bias = get_bias(stem) + weight.sum((2, 3)) @ grey
    output = editor.add_node(
        "Conv",
        _add_packed_image(editor),
        packed_weight,
        np.tile(bias, OUTPUT_PIXELS_PER_PACK),
        strides=(STEM_STRIDE, 1),
        pads=packed_pads,
    )
    quantize_weights(editor, get_producer(output), np.zeros(PACKED_CHANNELS), "uint8")
    stem.outputs[0].replace_all_uses_with(output)

    def unpack_pixels(packed: ir.Value) -> ir.Value:
        packed = editor.add_node("Transpose", packed, perm=TO_CHANNELS_LAST)
        pixels = editor.add_node("Reshape", packed, np.array([0, 0, -1, channel_count]))
        return editor.add_node("Transpose", pixels, perm=TO_CHANNELS_FIRST)

    editor.insert_after(quantize_node.outputs[0], unpack_pixels)
