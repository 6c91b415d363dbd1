"""Choosing each graph's back end and precision by a fixed order of preference, never by timing."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from par_runtime.bundle import Bundle, OnnxGraph, Settings, load_reference_cases
from par_runtime.core import (
    Array,
    BackendUnavailableError,
    BundleError,
    EngineError,
    Size,
    find_package_conflicts,
    get_gpu_name,
)
from par_runtime.engines.base import Backend, Engine
from par_runtime.engines.onnx_runtime import MAX_SMALL_GRAPH_BYTES, CpuBackend
from par_runtime.engines.verification import verify_engine

BACKEND_NAMES = ("tensorrt", "cuda", "cpu")  # in order of preference
CUDA_FALLBACK = "cuda (NCHW)"
ENGINE_CHOICES = ("auto", *BACKEND_NAMES)
PRECISION_CHOICES = ("auto", "float", "int8")
FLOAT_PRECISIONS = {"tensorrt": "fp16", "cuda": "fp16", "cpu": "fp32"}
QUANTIZED_PRECISIONS = {"tensorrt": "int8", "cpu": "uint8"}  # CUDA has no 8-bit convolutions.
MAX_AUTO_QUANTIZATION_ERROR = 1.0  # points

log = logging.getLogger(__name__)


class EngineLoader(Protocol):
    """The source of a `Model`'s settings, engines and mesh faces."""

    settings: Settings

    @property
    def is_on_gpu(self) -> bool: ...

    def load_engine(self, name: str, size: Size | None) -> Engine: ...

    def load_faces(self) -> Array: ...


class EngineConfig(NamedTuple):
    backend: str
    precision: str


def create_backend(name: str, graph: OnnxGraph, device_index: int, thread_count: int) -> Backend:
    if name == "cpu":
        return CpuBackend(graph, device_index, thread_count)
    get_gpu_name(device_index)  # It reports a missing driver before CUDA is imported.
    from par_runtime.engines.cuda.onnx_runtime import ChannelsFirstCudaBackend, CudaBackend
    from par_runtime.engines.cuda.tensorrt import TensorRTBackend

    classes: dict[str, Callable[[OnnxGraph, int], Backend]] = {
        "tensorrt": TensorRTBackend,
        "cuda": CudaBackend,
        CUDA_FALLBACK: ChannelsFirstCudaBackend,
    }
    return classes[name](graph, device_index)


class EngineSelector:
    """Loads each of a bundle's graphs in the first configuration that passes verification."""

    def __init__(
        self, bundle: Bundle, engine: str, device_index: int, thread_count: int, precision: str
    ) -> None:
        if engine not in ENGINE_CHOICES:
            raise EngineError(f"unknown engine {engine!r}; choose from {', '.join(ENGINE_CHOICES)}")
        if precision not in PRECISION_CHOICES:
            choices = ", ".join(PRECISION_CHOICES)
            raise EngineError(f"unknown precision {precision!r}; choose from {choices}")
        if precision == "int8" and not bundle.get_quantization_errors("backbone"):
            raise BundleError(f"{bundle.directory}: it was exported without --precision int8")
        if precision == "int8" and engine not in ("auto", *QUANTIZED_PRECISIONS):
            raise EngineError(f"the {engine} engine has no int8")
        self.settings = bundle.settings
        self.load_faces = bundle.load_faces
        self._bundle = bundle
        self._engine_choice = engine
        self._precision_choice = precision
        self._device_index = device_index
        self._thread_count = thread_count
        self._selected: dict[str, EngineConfig] = {}  # so that a graph's sizes all round alike
        self._logged_warnings: set[str] = set()

    def _list_backends(self, name: str) -> tuple[str, ...]:
        if self._engine_choice != "auto":
            return (self._engine_choice,)
        try:
            get_gpu_name(self._device_index)
        except EngineError as error:
            log.debug("using the CPU: %s", error)
            return ("cpu",)
        is_classifier = name in self.settings.label_graphs
        if (
            is_classifier
            and len(self._bundle.load_graph(name, "fp32").onnx) <= MAX_SMALL_GRAPH_BYTES
        ):
            return ("cpu",)
        return BACKEND_NAMES

    @property
    def is_on_gpu(self) -> bool:
        selected = self._selected.get("backbone")
        return (selected.backend if selected else self._list_backends("backbone")[0]) != "cpu"

    def _list_candidates(self, name: str) -> list[EngineConfig]:
        errors = self._bundle.get_quantization_errors(name)
        requires_int8 = self._precision_choice == "int8" and bool(errors)
        candidates = [self._selected[name]] if name in self._selected else []
        for backend in self._list_backends(name):
            quantized = QUANTIZED_PRECISIONS.get(backend, "")
            if quantized in errors:
                is_accurate = errors[quantized] < MAX_AUTO_QUANTIZATION_ERROR
                if requires_int8 or (self._precision_choice == "auto" and is_accurate):
                    candidates.append(EngineConfig(backend, quantized))
            if not requires_int8:
                candidates.append(EngineConfig(backend, FLOAT_PRECISIONS[backend]))
        return list(dict.fromkeys(candidates))

    def _open_engine(self, config: EngineConfig, name: str, size: Size | None) -> Engine:
        graph = self._bundle.load_graph(name, config.precision, size)
        prefix = f"the {config.backend} engine cannot run"
        with ExitStack() as cleanup_on_error:
            try:
                backend = create_backend(
                    config.backend, graph, self._device_index, self._thread_count
                )
                engine = Engine(graph, backend)
                cleanup_on_error.callback(engine.close)
                is_reference = config == ("cpu", "fp32")  # Export has verified that one.
                cases = [] if is_reference else load_reference_cases(self._bundle, graph)
                verification = verify_engine(engine, cases)
            except Exception as error:  # The libraries' exceptions share no narrower base.
                cause = "; ".join([" ".join(str(error).split()), *find_package_conflicts()])
                is_unavailable = isinstance(error, BackendUnavailableError)
                error_type = BackendUnavailableError if is_unavailable else EngineError
                raise error_type(f"{prefix}: {cause}") from error
            if not verification.passed:
                raise EngineError(
                    f"{prefix}: its {name} graph fails verification in {graph.precision}: "
                    f"{verification}"
                )
            cleanup_on_error.pop_all()
        return engine

    def _log_failures(self, failures: list[EngineError], selected: EngineConfig) -> None:
        """A missing GPU library matters only if no other works. Any other failure always does."""
        for failure in failures:
            is_relevant = selected.backend == "cpu" or not isinstance(
                failure, BackendUnavailableError
            )
            if is_relevant and str(failure) not in self._logged_warnings:
                log.warning("%s", failure)
                self._logged_warnings.add(str(failure))

    def load_engine(self, name: str, size: Size | None) -> Engine:
        failures: list[EngineError] = []
        candidates = self._list_candidates(name)
        while candidates:
            config = candidates.pop(0)
            try:
                engine = self._open_engine(config, name, size)
            except EngineError as error:
                failures.append(error)
                if config.backend == "cuda" and not isinstance(error, BackendUnavailableError):
                    candidates.insert(0, config._replace(backend=CUDA_FALLBACK))
            else:
                self._log_failures(failures, config)
                self._selected[name] = config
                return engine
        raise failures[0] if failures else BundleError(f"the {name} graph lacks that precision")
