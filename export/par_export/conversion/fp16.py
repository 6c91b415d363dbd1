"""Conversion of an fp32 graph to fp16, for modules that cannot be traced in fp16."""

import tempfile
import warnings
from pathlib import Path

import onnx
from onnxruntime.transformers.onnx_model import OnnxModel

from par_runtime.engines import save_constant_folded


def convert_to_fp16(fp32_onnx: bytes) -> bytes:
    """Fold constants in fp32, then convert everything but the graph's inputs and outputs."""
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "folded.onnx")
        save_constant_folded(fp32_onnx, path)
        converter = OnnxModel(onnx.load(path))
        converter.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    converter.topological_sort()
    serialized: bytes = converter.model.SerializeToString()
    return serialized
