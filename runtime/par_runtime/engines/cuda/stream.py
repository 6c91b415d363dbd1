"""A CUDA stream, and the capture of its work as CUDA graphs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from par_runtime.core.cuda_api import DeviceScope, call_cuda, cudart

Enqueue = Callable[[], None]  # adds work to a stream, without waiting for it

# Libraries select kernels in the first run of a shape, and ONNX Runtime allocates in the second.
WARMUP_RUNS = 2

_setup_lock = threading.RLock()


@contextmanager
def enter_setup(device_index: int) -> Iterator[None]:
    """Make a GPU current, for creating, capturing or releasing objects in one thread at a time.

    ONNX Runtime synchronizes the whole device when it creates a session, which would invalidate a
    capture in another thread.
    """
    with _setup_lock, DeviceScope(device_index):
        yield


class Resources(ExitStack):
    """CUDA objects that are released together, in reverse order of creation."""

    def create(
        self, constructor: Callable[..., Any], destructor: Callable[[Any], Any], *arguments: Any
    ) -> Any:
        resource = call_cuda(constructor, *arguments)
        self.callback(destructor, resource)
        return resource


class Stream:
    """A non-blocking stream on the current device. `resources` owns it."""

    def __init__(self, resources: Resources) -> None:
        self.handle = resources.create(
            cudart.cudaStreamCreateWithFlags, cudart.cudaStreamDestroy, cudart.cudaStreamNonBlocking
        )
        self._event = resources.create(
            cudart.cudaEventCreateWithFlags, cudart.cudaEventDestroy, cudart.cudaEventDisableTiming
        )

    def wait_for_stream(self, other: int) -> None:
        """Order later work after the work that `other` has now. The host does not block."""
        call_cuda(cudart.cudaEventRecord, self._event, other)
        call_cuda(cudart.cudaStreamWaitEvent, self.handle, self._event, 0)

    def synchronize(self) -> None:
        call_cuda(cudart.cudaStreamSynchronize, self.handle)

    def capture_graph(self, steps: list[Enqueue], resources: Resources) -> Enqueue:
        """Capture `steps` as one CUDA graph, and return the function that launches it.

        Call it within `enter_setup`. The capture is thread-local, so other threads may run engines
        meanwhile. Any thread may launch the graph.
        """
        for step in steps * WARMUP_RUNS:
            step()
        self.synchronize()
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call_cuda(cudart.cudaStreamBeginCapture, self.handle, mode)
        try:
            for step in steps:
                step()
        finally:
            graph = resources.create(
                cudart.cudaStreamEndCapture, cudart.cudaGraphDestroy, self.handle
            )
        executable = resources.create(
            cudart.cudaGraphInstantiate, cudart.cudaGraphExecDestroy, graph, 0
        )
        resources.callback(steps.clear)  # The steps own memory that the graph refers to.
        launch = partial(call_cuda, cudart.cudaGraphLaunch, executable, self.handle)
        launch()  # The first launch uploads the graph to the device.
        self.synchronize()
        return launch
