"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from par_runtime.bundle import OnnxGraph
from par_runtime.core import Arrays, get_cpu_name, leak_object, register_for_fork
from par_runtime.engines.base import EngineInputs

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read once, as the library loads.

import onnxruntime

__all__ = ["MAX_SMALL_GRAPH_BYTES", "CpuBackend", "create_session_options", "onnxruntime"]

onnxruntime.disable_telemetry_events()

# For a small graph and few people, waking a thread pool or launching GPU kernels takes longer than
# the arithmetic on one core does.
MAX_SMALL_GRAPH_BYTES = 2**20
MIN_PARALLEL_PEOPLE = 96

_CPU_PROVIDERS = ["CPUExecutionProvider"]
_FATAL_SEVERITY = 4


def create_session_options(thread_count: int, axes: Mapping[str, int] | None = None) -> Any:
    """`axes` fixes the lengths of named axes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = _FATAL_SEVERITY  # Errors are raised as exceptions.
    # Otherwise the pool spins between frames, taking cores from decoding and from the application.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for axis, length in (axes or {}).items():
        options.add_free_dimension_override_by_name(axis, length)
    return options


def save_constant_folded(onnx: bytes, path: Path) -> None:
    """Write the graph with its constants folded, using only standard operators."""
    options = create_session_options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(onnx, options, _CPU_PROVIDERS)


def create_unoptimized_session(onnx: bytes) -> Any:
    """Return a CPU session that computes every node as it is written."""
    options = create_session_options(0)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(onnx, options, _CPU_PROVIDERS)


class CpuBackend:
    name = "cpu"
    fixed_shapes = False

    def __init__(self, graph: OnnxGraph, device_index: int, thread_count: int) -> None:
        has_pixels = any(dtype == "uint8" for dtype, _ in graph.inputs.values())
        is_small = not has_pixels and len(graph.onnx) <= MAX_SMALL_GRAPH_BYTES
        self._graph = graph
        self._output_names = list(graph.outputs)
        self._thread_count = 1 if is_small else thread_count
        self._parallel_thread_count = thread_count
        self.device = f"{get_cpu_name()}, {self._thread_count} thread"
        self.device += "s" * (self._thread_count > 1)
        self._sessions: dict[int, Any] = {}  # by thread count
        self._create_sessions()
        register_for_fork(self)

    def _create_sessions(self) -> None:
        for thread_count in {self._thread_count, self._parallel_thread_count}:
            options = create_session_options(thread_count, self._graph.image_axes)
            # The fallback would print its error to standard output, and retry the same provider.
            self._sessions[thread_count] = onnxruntime.InferenceSession(
                self._graph.onnx, options, _CPU_PROVIDERS, enable_fallback=False
            )

    def reset_after_fork(self) -> None:
        """Abandon the sessions, whose thread pools were not inherited. `run` creates others."""
        leak_object(self._sessions)
        self._sessions = {}

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        if not self._sessions:
            self._create_sessions()
        is_parallel = person_count >= MIN_PARALLEL_PEOPLE
        session = self._sessions[self._parallel_thread_count if is_parallel else self._thread_count]
        outputs = session.run(self._output_names, inputs)
        return dict(zip(self._output_names, outputs, strict=True))

    def close(self) -> None:
        self._sessions.clear()
