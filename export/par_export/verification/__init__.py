"""Verification of ONNX graphs against PyTorch."""

from par_export.verification.cases import CaseGenerator, load_reference_image
from par_export.verification.parity import (
    verify_bundle,
    verify_cases,
    verify_fp16_arithmetic,
    verify_graph,
)

__all__ = [
    "CaseGenerator",
    "load_reference_image",
    "verify_bundle",
    "verify_cases",
    "verify_fp16_arithmetic",
    "verify_graph",
]
