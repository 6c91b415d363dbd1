"""A fake CUDA runtime that accepts only the arguments that the real bindings do.

Device memory is host memory. A stream is a list of jobs that run only when it is synchronized, so
a missing wait gives a wrong result.
"""

import collections
import ctypes
import functools
import itertools
import math
import re
import sys
import threading
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver
from cuda.bindings import runtime as cudart

from par_runtime.core import pinned_memory
from par_runtime.engines.cuda.graph_replay import GpuBackend
from par_runtime.engines.onnx_runtime import CpuBackend

ALIGNMENT = 256


def view_memory(address, shape, dtype):
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, (ctypes.c_byte * byte_count).from_address(address))


class _ThreadState(threading.local):
    device_index = None  # None while the thread has no current context
    captured_jobs = None


class FakeCuda:
    """Its `cuda...` methods replace those of the CUDA runtime."""

    def __init__(self):
        self.memory = {}  # address: the block and its memory type
        self.handles = {}
        self.streams = collections.defaultdict(list)
        self.calls = collections.Counter()
        self.downloaded_bytes = 0
        self.thread = _ThreadState()
        self.compute_capability = 75
        self._handle_numbers = itertools.count(10)

    def install(self, monkeypatch):
        for name in filter(lambda name: re.match("cuda[A-Z]", name), dir(self)):
            monkeypatch.setattr(cudart, name, self._wrap_function(name, getattr(cudart, name)))
        monkeypatch.setattr(driver, "cuCtxGetCurrent", lambda: (0, self.thread.device_index))
        monkeypatch.setattr(driver, "cuCtxSetCurrent", self._set_context)
        for name, module in list(sys.modules.items()):
            if name.startswith("par_runtime") and hasattr(module, "get_gpu_name"):
                monkeypatch.setattr(module, "get_gpu_name", lambda index: "fake GPU")
        get_pool = functools.cache(pinned_memory._get_pool.__wrapped__)
        monkeypatch.setattr(pinned_memory, "_get_pool", get_pool)

    def _set_context(self, context):
        self.thread.device_index = context
        return (0,)

    def _wrap_function(self, name, real_function):
        def function(*arguments):
            # Without a driver, the real function converts its arguments and then returns an error.
            result_count = len(real_function(*arguments)) - 1
            self.calls[name] += 1
            result = getattr(self, name)(*arguments)
            return cudart.cudaError_t.cudaSuccess, *[result][:result_count]

        return function

    def enqueue(self, stream, job):
        captured_jobs = self.thread.captured_jobs
        (self.streams[int(stream)] if captured_jobs is None else captured_jobs).append(job)

    def _create_handle(self, handle_type, value=None):
        number = next(self._handle_numbers)
        self.handles[number] = value
        return handle_type(number)

    def _destroy_handle(self, handle):
        del self.handles[int(handle)]

    def _allocate(self, byte_count, memory_type):
        assert self.thread.captured_jobs is None
        block = np.full(byte_count + ALIGNMENT, 255, np.uint8)  # NaN until it is written
        address = block.ctypes.data + -block.ctypes.data % ALIGNMENT
        self.memory[address] = block, memory_type
        return address

    def _get_memory_type(self, address):
        for start, (block, memory_type) in list(self.memory.items()):
            if 0 <= address - start < len(block) - ALIGNMENT:
                return memory_type
        return cudart.cudaMemoryType.cudaMemoryTypeUnregistered

    def _copy(self, target, source, byte_count):
        if self._get_memory_type(target) != cudart.cudaMemoryType.cudaMemoryTypeDevice:
            self.downloaded_bytes += byte_count
        ctypes.memmove(target, source, byte_count)

    def cudaMalloc(self, byte_count):
        return self._allocate(byte_count, cudart.cudaMemoryType.cudaMemoryTypeDevice)

    def cudaMallocHost(self, byte_count, flags=0):
        return self._allocate(byte_count, cudart.cudaMemoryType.cudaMemoryTypeHost)

    def cudaFree(self, address):
        del self.memory[address]

    cudaHostAlloc = cudaMallocHost
    cudaFreeHost = cudaFree
    cudaStreamDestroy = cudaEventDestroy = cudaGraphDestroy = cudaGraphExecDestroy = _destroy_handle

    def cudaDriverGetVersion(self):
        return 13000

    def cudaGetDeviceProperties(self, device_index):
        major, minor = divmod(self.compute_capability, 10)
        return SimpleNamespace(major=major, minor=minor)

    def cudaSetDevice(self, device_index):
        self.thread.device_index = device_index

    def cudaPointerGetAttributes(self, address):
        return SimpleNamespace(type=self._get_memory_type(address), device=0)

    def cudaStreamCreateWithFlags(self, flags):
        return self._create_handle(cudart.cudaStream_t)

    def cudaStreamSynchronize(self, stream):
        assert self.thread.captured_jobs is None
        while jobs := self.streams[int(stream)]:
            jobs.pop(0)()

    def cudaEventCreateWithFlags(self, flags):
        return self._create_handle(cudart.cudaEvent_t)

    def cudaEventRecord(self, event, stream):
        self.handles[int(event)] = stream

    def cudaStreamWaitEvent(self, stream, event, flags):
        other_stream = self.handles[int(event)]
        self.enqueue(stream, lambda: self.cudaStreamSynchronize(other_stream))

    def cudaMemcpyAsync(self, target, source, byte_count, kind, stream):
        self.enqueue(stream, lambda: self._copy(target, source, byte_count))

    def cudaMemcpy2DAsync(self, target, target_pitch, source, pitch, width, height, kind, stream):
        def copy_rows():
            for row in range(height):
                self._copy(target + row * target_pitch, source + row * pitch, width)

        self.enqueue(stream, copy_rows)

    def cudaStreamBeginCapture(self, stream, mode):
        self.thread.captured_jobs = []

    def cudaStreamEndCapture(self, stream):
        jobs, self.thread.captured_jobs = self.thread.captured_jobs, None
        return self._create_handle(cudart.cudaGraph_t, jobs)

    def cudaGraphInstantiate(self, graph, flags):
        return self._create_handle(cudart.cudaGraphExec_t, self.handles[int(graph)])

    def cudaGraphLaunch(self, graph, stream):
        assert self.thread.device_index is not None
        self.streams[int(stream)] += self.handles[int(graph)]

    def create_pending_image(self, image, stream):
        """Return an array in device memory, with padded rows, that `stream` has yet to fill."""
        height, width, _ = image.shape
        shape = height, width + 5, 3
        array = view_memory(self.cudaMalloc(math.prod(shape)), shape, np.uint8)[:, :width]
        self.enqueue(stream, lambda: np.copyto(array, image))
        return array


def create_cpu_kernel(graph):
    """Return a function that runs `graph` on the CPU, given its input shapes and all addresses."""
    backend = CpuBackend(graph, 0, 2)

    @functools.lru_cache(4)  # Warm-up and capture repeat the same inputs.
    def compute_outputs(inputs):
        arrays = {name: np.ndarray(shape, dtype, data) for name, dtype, shape, data in inputs}
        return backend.run(arrays, 0)

    def run_kernel(shapes, addresses):
        inputs = tuple(
            (name, dtype, shapes[name], view_memory(addresses[name], shapes[name], dtype).tobytes())
            for name, (dtype, _) in graph.inputs.items()
        )
        for name, value in compute_outputs(inputs).items():
            assert addresses[name] % ALIGNMENT == 0
            ctypes.memmove(addresses[name], value.ctypes.data, value.nbytes)

    return run_kernel


def create_fake_backend_class(fake_cuda):
    class FakeGpuBackend(GpuBackend):
        name = "fake"

        def _load_graph(self):
            self._run_kernel = create_cpu_kernel(self.graph)

        def bind_tensors(self, addresses, person_count):
            shapes = self.graph.get_shapes(self.graph.inputs, person_count)
            job = functools.partial(self._run_kernel, shapes, addresses)
            return functools.partial(fake_cuda.enqueue, self.stream.handle, job)

    return FakeGpuBackend
