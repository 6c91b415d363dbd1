"""The hardware and software of a measurement, and the verification of its engines."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

from par_runtime.bundle import Bundle, load_reference_cases
from par_runtime.core import EngineError, get_cpu_name, get_gpu_name
from par_runtime.engines import Engine, verify_engine
from par_runtime.pipeline import Model

PACKAGES = (
    *("par-edge", "numpy", "opencv-python-headless", "opencv-python"),
    *("onnxruntime", "onnxruntime-gpu", "nvidia-cudnn-cu13"),
    *("tensorrt-rtx", "tensorrt", "cuda-bindings"),
)


def _get_cuda_driver_version() -> str:
    """Return the newest CUDA version that the driver supports."""
    from par_runtime.core.cuda_api import call_cuda, cudart

    major, remainder = divmod(call_cuda(cudart.cudaDriverGetVersion), 1000)
    return f"{major}.{remainder // 10}"


def describe_environment(device_index: int = 0) -> dict[str, Any]:
    hardware = {"cpu": get_cpu_name(), "cores": os.process_cpu_count(), "gpu": None}
    versions = {"system": platform.platform(terse=True), "python": platform.python_version()}
    with suppress(EngineError):
        hardware["gpu"] = get_gpu_name(device_index)
        versions["cuda-driver"] = _get_cuda_driver_version()
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"hardware": hardware, "versions": versions}


def _verify_engine(engine: Engine) -> dict[str, Any]:
    graph = engine.graph
    verification = verify_engine(engine, load_reference_cases(Bundle(graph.directory), graph))
    return {
        "graph": graph.name,
        "size": graph.size,
        "engine": str(engine),
        "error": float(f"{verification.error:.2g}"),
        "allowed": verification.tolerance,
    }


def verify_loaded_engines(model: Model) -> list[dict[str, Any]]:
    return [_verify_engine(engine) for engine in model.loaded_engines]
