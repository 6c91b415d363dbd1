"""Back ends that run a bundle's ONNX graphs."""

from par_runtime.engines.base import Engine, EngineInputs
from par_runtime.engines.onnx_runtime import (
    CpuBackend,
    create_unoptimized_session,
    save_constant_folded,
)
from par_runtime.engines.resize_graph import RESIZE_FILE, THUMBNAIL_STRIDE
from par_runtime.engines.selection import (
    BACKEND_NAMES,
    ENGINE_CHOICES,
    PRECISION_CHOICES,
    EngineLoader,
    EngineSelector,
)
from par_runtime.engines.verification import Verification, verify_engine

__all__ = [
    "BACKEND_NAMES",
    "ENGINE_CHOICES",
    "PRECISION_CHOICES",
    "RESIZE_FILE",
    "THUMBNAIL_STRIDE",
    "CpuBackend",
    "Engine",
    "EngineInputs",
    "EngineLoader",
    "EngineSelector",
    "Verification",
    "create_unoptimized_session",
    "save_constant_folded",
    "verify_engine",
]
