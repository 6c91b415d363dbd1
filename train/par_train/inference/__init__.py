"""Modules for ONNX export, and a back end that runs them in PyTorch."""

from par_train.inference.export_modules import BackboneExportModule, ExportModule
from par_train.inference.signatures import build_export_module, build_graph_signature
from par_train.inference.torch_backend import TorchModel

__all__ = [
    "BackboneExportModule",
    "ExportModule",
    "TorchModel",
    "build_export_module",
    "build_graph_signature",
]
