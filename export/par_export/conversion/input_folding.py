"""Folding of a backbone's channel reversal and input gain into its first convolution."""

from par_export.graph_editor import GraphEditor, get_constant_input, get_input

# From the convolution back to the image, as `convert_to_rgb_batch` and `InputNormalizer` export
INPUT_OPERATORS = ("Conv", "Mul", "Sub", "Unsqueeze", "Slice", "Transpose", "Cast")


def fold_input_scaling(onnx: bytes) -> bytes:
    """Remove two passes over the image. A graph without `INPUT_OPERATORS` is returned unchanged.

    The mean is still subtracted, because the convolution pads with zeros.
    """
    editor = GraphEditor.from_bytes(onnx)
    chain = [next(node for node in editor.graph if node.op_type == "Conv")]
    while (producer := get_input(chain[-1]).producer()) is not None:
        chain.append(producer)
    if tuple(node.op_type for node in chain) != INPUT_OPERATORS:
        return onnx
    conv, scaling, centring, unsqueeze, reversal, *_ = chain
    weight = get_constant_input(conv, 1)
    gain = get_constant_input(scaling, 1)
    mean = get_constant_input(centring, 1)
    editor.set_input(unsqueeze, 0, get_input(reversal))
    editor.set_input(centring, 1, mean[:, ::-1])
    editor.set_input(conv, 0, centring.outputs[0])
    editor.set_input(conv, 1, (weight * gain)[:, ::-1])
    return editor.serialize()
