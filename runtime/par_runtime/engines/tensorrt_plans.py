"""Building, naming and storing TensorRT plans. TensorRT-RTX builds them without a GPU.

A target names what a plan is tied to: one of `RTX_TARGETS`, or for TensorRT 11 the GPU's model.
"""

import functools
import importlib
import importlib.util
import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from par_runtime.bundle import OnnxGraph, compute_digest
from par_runtime.core import BackendUnavailableError, EngineError, get_gpu_name, write_atomically
from par_runtime.engines.base import get_buckets

TURING = "sm75"
AMPERE_AND_LATER = "rtx"
RTX_TARGETS = (TURING, AMPERE_AND_LATER)
RTX_COMPUTE_CAPABILITIES = (75, 80, 86, 89, 120, 121)
PLAN_SUFFIX = "engine"
RUNTIME_CACHE_SUFFIX = "kernels"
BUILD_OPTIONS_VERSION = 2  # Increment it when `build_plan` changes, to invalidate stored plans.
TYPICAL_PERSON_COUNT = 32
DIGEST_LENGTH = 12
MAX_LOGGED_ERRORS = 20

log = logging.getLogger(__name__)


def _is_installed(module_name: str) -> bool:
    return importlib.util.find_spec(module_name) is not None


def is_rtx_installed() -> bool:
    if not _is_installed("tensorrt_rtx") and not _is_installed("tensorrt"):
        raise BackendUnavailableError(
            "TensorRT is not installed; install par-edge's [rtx] or [tensorrt] extra"
        )
    return _is_installed("tensorrt_rtx")


def import_tensorrt(target: str) -> Any:
    return importlib.import_module("tensorrt_rtx" if target in RTX_TARGETS else "tensorrt")


def select_local_target(device_index: int = 0) -> str:
    """Return the target for a local GPU: TensorRT-RTX's if that supports it, else TensorRT's."""
    has_rtx = is_rtx_installed()
    gpu_name = get_gpu_name(device_index)
    from par_runtime.core.cuda_api import get_compute_capability

    capability = get_compute_capability(device_index)
    if has_rtx and capability in RTX_COMPUTE_CAPABILITIES:
        return TURING if capability == 75 else AMPERE_AND_LATER
    if not _is_installed("tensorrt"):
        raise BackendUnavailableError(
            f"TensorRT-RTX does not support the {gpu_name}; install the [tensorrt] extra"
        )
    return gpu_name


@functools.cache
def get_logger(library: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so there is one for the process."""

    class Logger(library.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self._errors: deque[str] = deque(maxlen=MAX_LOGGED_ERRORS)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(library.ILogger.Severity.ERROR):
                self._errors.append(message)
            log.debug(message)

        def pop_errors(self) -> str:
            """Return all errors since the last call, as a generic one often follows the cause."""
            errors = "; ".join(self._errors)
            self._errors.clear()
            return errors

    return Logger()


def _compute_short_digest(data: bytes) -> str:
    return compute_digest(data)[:DIGEST_LENGTH]


def get_plan_name(graph: OnnxGraph, target: str) -> str:
    """Return a file name prefix that changes whenever the plan would."""
    library = import_tensorrt(target)
    key = compute_digest(graph.onnx), library.__name__, library.__version__, target
    key_digest = _compute_short_digest(f"{key} {BUILD_OPTIONS_VERSION}".encode())
    sizes = ["{}x{}".format(*size) for size in (graph.frame_size, graph.size) if size]
    target_label = target if target in RTX_TARGETS else "local"
    return ".".join([graph.name, *sizes, graph.precision, target_label, key_digest])


def get_runtime_cache_name(plan_name: str, gpu_name: str) -> str:
    """A TensorRT-RTX plan is portable, but the kernels compiled from it are for one GPU model."""
    return f"{plan_name}.{_compute_short_digest(gpu_name.encode())}"


def _get_file_name(name: str, data: bytes, suffix: str) -> str:
    """It includes a digest of `data`, since TensorRT may load a corrupt file or crash on it."""
    return f"{name}.{_compute_short_digest(data)}.{suffix}"


def save_plan(directory: Path, name: str, data: bytes, suffix: str = PLAN_SUFFIX) -> Path:
    """Write a plan or a runtime cache, and delete earlier ones of the same `name`."""
    path = directory / _get_file_name(name, data, suffix)
    # Listed before the write, so that two concurrent writers cannot delete each other's files.
    earlier_paths = set(directory.glob(f"{name}.*.{suffix}")) - {path}
    with write_atomically(path) as temporary:
        temporary.write_bytes(data)
    for earlier_path in earlier_paths:
        earlier_path.unlink(missing_ok=True)
    return path


def read_saved_plans(directory: Path, name: str, suffix: str = PLAN_SUFFIX) -> Iterator[bytes]:
    """Yield the content of each file from `save_plan` that matches its digest."""
    for path in directory.glob(f"{name}.*.{suffix}"):
        try:
            data = path.read_bytes()
        except OSError:
            continue
        if path.name == _get_file_name(name, data, suffix):
            yield data
        else:
            log.info("%s is corrupt, and is not used", path)


def build_plan(graph: OnnxGraph, target: str) -> bytes:
    """Build for one image size and all of the graph's buckets, in the ONNX file's precision."""
    library = import_tensorrt(target)
    logger = get_logger(library)
    logger.pop_errors()
    builder = library.Builder(logger)
    network = builder.create_network(1 << int(library.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = library.OnnxParser(network, logger)
    if not parser.parse(graph.onnx):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise EngineError(f"TensorRT cannot parse the {graph.name} graph: {errors}")

    buckets = get_buckets(graph)
    person_counts = buckets[0], max(buckets[0], TYPICAL_PERSON_COUNT), buckets[-1]
    shapes = [graph.get_shapes(graph.inputs, count) for count in person_counts]
    profile = builder.create_optimization_profile()
    for name in graph.inputs:
        profile.set_shape(name, *(shapes_by_name[name] for shapes_by_name in shapes))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if target in RTX_TARGETS:
        config.set_flag(library.BuilderFlag.REQUIRE_USER_ALLOCATION)  # for stream capture
    if target == TURING:
        config.num_compute_capabilities = 1
        config.set_compute_capability(library.ComputeCapability.SM75, 0)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise EngineError(f"TensorRT cannot build the {graph.name} graph: {logger.pop_errors()}")
    return bytes(plan)
