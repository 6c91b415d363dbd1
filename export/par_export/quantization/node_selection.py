"""The part of a backbone that is quantized."""

import onnx_ir as ir

# Operators that may lie between quantized convolutions
CHANNELWISE_OPERATORS = {"Relu", "Add", "Resize", "MaxPool", "AveragePool"}
PASS_THROUGH_OPERATORS = CHANNELWISE_OPERATORS | {"Concat"}


def select_quantized_nodes(graph: ir.Graph) -> list[ir.Node]:
    """Return the convolutions that a ReLU or a convolution follows, and the nodes between them.

    The last layers stay in floating point: one 8-bit step of their outputs moves a box by pixels.
    """
    conv_results: set[ir.Value] = set()
    for node in graph:
        passes_result = node.op_type in PASS_THROUGH_OPERATORS and node.inputs[0] in conv_results
        if node.op_type == "Conv" or passes_result:
            conv_results.update(node.outputs)
    selected = []
    quantized_inputs: set[ir.Value | None] = set()
    for node in reversed(graph):
        if node.outputs[0] not in conv_results:
            continue
        if node.op_type == "Relu" or node.outputs[0] in quantized_inputs:
            selected.append(node)
            quantized_inputs.update(node.inputs)
        elif node.op_type == "Conv":
            quantized_inputs.add(node.inputs[0])
    return selected[::-1]


def has_quantized_output(node: ir.Node) -> bool:
    """Return False if only a ReLU reads the output of `node`, since engines fuse the two."""
    return [use.node.op_type for use in node.outputs[0].uses()] != ["Relu"]
