"""ONNX export of PyTorch modules, with dynamic axes for the image size and the person count."""

import copy
import itertools
import logging
import warnings

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn
from torch.export import Dim

from par_export.graph_editor import GraphEditor
from par_runtime.bundle import GraphSignature
from par_runtime.core import Arrays
from par_train.inference import ExportModule, build_export_module, build_graph_signature
from par_train.models import AnyNetwork

OPSET = 18
MIN_ABS_WEIGHT = 1e-12  # Smaller weights are zeroed, because denormal products are slow on CPUs.


@torch.no_grad()
def _fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch normalization into the convolution before it, if that has no bias.

    The exporter would do so after the conversion to fp16, where small variances underflow, and
    would spend a third of its time on tracing the normalizations.
    """
    layers = [
        (name, layer)
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
    ]
    for (_, conv), (norm_name, norm) in itertools.pairwise(layers):
        if isinstance(conv, nn.Conv2d) and conv.bias is None and isinstance(norm, nn.BatchNorm2d):
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            conv.weight.mul_(scale.view(-1, 1, 1, 1))
            conv.weight[conv.weight.abs() < MIN_ABS_WEIGHT] = 0
            conv.bias = nn.Parameter(norm.bias - norm.running_mean * scale)
            # timm's normalization layers include their activation.
            module.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))


def _clear_metadata(model: ir.Model) -> None:
    """Remove the exporter's annotations, which include stack traces with local paths."""
    ClearMetadataAndDocStringPass()(model)
    model.metadata_props.clear()
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.metadata_props.clear()
    for tensor in model.graph.initializers.tensors():
        tensor.metadata_props.clear()


def export_module(module: ExportModule, signature: GraphSignature, example_inputs: Arrays) -> bytes:
    """Trace `module`. The named axes of `signature`, which must come first, stay dynamic."""
    dynamic_axes = {
        name: [axis for axis in axes if isinstance(axis, str)]
        for name, (_, axes) in (signature["inputs"] | signature["outputs"]).items()
    }
    inputs = tuple(torch.from_numpy(example_inputs[name]) for name in module.inputs)
    shapes = torch.export.ShapesCollection()
    for name, tensor in zip(module.inputs, inputs, strict=True):
        shapes[tensor] = dict.fromkeys(range(len(dynamic_axes[name])), Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            inputs,
            output_names=module.outputs,
            input_names=module.inputs,
            dynamic_shapes=shapes.dynamic_shapes(module, inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model
    for value in (*model.graph.inputs, *model.graph.outputs):
        assert value.name is not None and value.shape is not None
        axis_names = dynamic_axes[value.name]
        value.shape = ir.Shape([*axis_names, *value.shape[len(axis_names) :]])
    _clear_metadata(model)
    serialized = GraphEditor(model).serialize()
    onnx.checker.check_model(serialized)
    return serialized


def export_graph(
    network: AnyNetwork, graph_name: str, precision: str, example_inputs: Arrays
) -> bytes:
    """Export one graph of `network`. In "fp16", inputs, outputs and box coordinates stay fp32."""
    module = copy.deepcopy(build_export_module(network, graph_name))
    _fold_batch_norms(module)
    if precision == "fp16":
        module.half()
    return export_module(module.eval(), build_graph_signature(network, module), example_inputs)
