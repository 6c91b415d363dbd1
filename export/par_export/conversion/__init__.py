"""Conversion of PyTorch modules to ONNX graphs.

`hub_detector` is not imported here, because it needs Transformers.
"""

from par_export.conversion.fp16 import convert_to_fp16
from par_export.conversion.input_folding import fold_input_scaling
from par_export.conversion.torch_to_onnx import export_graph

__all__ = ["convert_to_fp16", "export_graph", "fold_input_scaling"]
