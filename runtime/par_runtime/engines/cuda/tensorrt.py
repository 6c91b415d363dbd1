"""The back end for TensorRT-RTX and TensorRT 11."""

import logging
from collections.abc import Mapping
from typing import Any

from par_runtime.core import EngineError, get_cache_directory
from par_runtime.engines import tensorrt_plans as plans
from par_runtime.engines.cuda.graph_replay import GpuBackend
from par_runtime.engines.cuda.memory import allocate_device_memory
from par_runtime.engines.cuda.stream import Enqueue

log = logging.getLogger(__name__)


class TensorRTBackend(GpuBackend):
    name = "tensorrt"

    def _load_graph(self) -> None:
        self._target = plans.select_local_target(self.device_index)
        self._library = plans.import_tensorrt(self._target)
        self._logger = plans.get_logger(self._library)
        self._plan_name = plans.get_plan_name(self.graph, self._target)
        self._runtime = self._library.Runtime(self._logger)
        self._engine = self._load_engine()
        self._config = self._engine.create_runtime_config()
        self.resources.callback(self._release_engine)
        # All contexts run on one stream, so they share one block of scratch memory.
        strategy = self._library.ExecutionContextAllocationStrategy.USER_MANAGED
        self._config.set_execution_context_allocation_strategy(strategy)
        self._scratch_bytes = self._engine.device_memory_size_v2
        self._scratch = allocate_device_memory(max(self._scratch_bytes, 1), self.resources)
        self._runtime_cache: Any = None
        if self._target in plans.RTX_TARGETS:
            self._configure_compilation()

    def _release_engine(self) -> None:
        self._config = self._runtime_cache = self._engine = None

    def _require(self, succeeded: bool, operation: str) -> None:
        if not succeeded:
            raise EngineError(f"TensorRT failed to {operation}: {self._logger.pop_errors()}")

    def _load_engine(self) -> Any:
        """Deserialize the bundle's plan or the cached one, and build one if neither loads."""
        for directory in (self.graph.directory, get_cache_directory()):
            for plan in plans.read_saved_plans(directory, self._plan_name):
                if (engine := self._runtime.deserialize_cuda_engine(plan)) is not None:
                    return engine
        log.info("building the TensorRT engine %s in %s", self._plan_name, get_cache_directory())
        plan = plans.build_plan(self.graph, self._target)
        engine = self._runtime.deserialize_cuda_engine(plan)
        self._require(engine is not None, f"load {self._plan_name}")
        self._save_to_cache(self._plan_name, plan, plans.PLAN_SUFFIX)
        return engine

    def _save_to_cache(self, name: str, data: bytes, suffix: str) -> None:
        try:
            plans.save_plan(get_cache_directory(), name, data, suffix)
        except OSError as error:
            log.warning("%s will be compiled again at the next start: %s", name, error)

    def _configure_compilation(self) -> None:
        """TensorRT-RTX compiles kernels for each context, unless its runtime cache has them."""
        # By default, specialized kernels arrive only after generic ones have been captured.
        strategy = self._library.DynamicShapesKernelSpecializationStrategy.EAGER
        self._config.dynamic_shapes_kernel_specialization_strategy = strategy
        self._runtime_cache = self._config.create_runtime_cache()
        self._runtime_cache_name = plans.get_runtime_cache_name(self._plan_name, self.device)
        saved = plans.read_saved_plans(
            get_cache_directory(), self._runtime_cache_name, plans.RUNTIME_CACHE_SUFFIX
        )
        self._saved_runtime_cache = next(filter(self._runtime_cache.deserialize, saved), b"")
        self._require(self._config.set_runtime_cache(self._runtime_cache), "set its runtime cache")

    def _save_runtime_cache(self) -> None:
        data = bytes(self._runtime_cache.serialize())
        if data != self._saved_runtime_cache:
            self._save_to_cache(self._runtime_cache_name, data, plans.RUNTIME_CACHE_SUFFIX)
            self._saved_runtime_cache = data

    def bind_tensors(self, addresses: Mapping[str, int], person_count: int) -> Enqueue:
        """Each binding has a context, since changing a context invalidates its captured graph."""
        context = self._engine.create_execution_context(self._config)
        self._require(context is not None, "create a context")
        context.set_device_memory(self._scratch, self._scratch_bytes)
        for name, shape in self.graph.get_shapes(self.graph.inputs, person_count).items():
            self._require(context.set_input_shape(name, shape), f"set the shape of {name}")
        for name in (*self.graph.inputs, *self.graph.outputs):
            self._require(context.set_tensor_address(name, addresses[name]), f"bind {name}")
        stream_handle = int(self.stream.handle)

        def enqueue_run() -> None:
            self._require(context.execute_async_v3(stream_handle), "enqueue the engine")

        if self._runtime_cache is not None:
            enqueue_run()  # This compiles the kernels for the shape.
            self.stream.synchronize()
            self._require(context.is_stream_capturable(stream_handle), "allow stream capture")
            self._save_runtime_cache()
        return enqueue_run
