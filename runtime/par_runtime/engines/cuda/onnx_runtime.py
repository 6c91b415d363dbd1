"""ONNX Runtime's CUDA provider, enqueued on this runtime's stream and captured by it.

The provider's own capture (`enable_cuda_graph`) is not used: it is tied to one thread, any other
thread's CUDA call can invalidate it, and it cannot include the copies or a second session.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from par_runtime.core import BackendUnavailableError
from par_runtime.engines.buffer_layout import get_tensor_types
from par_runtime.engines.cuda.graph_replay import GpuBackend
from par_runtime.engines.cuda.stream import Enqueue
from par_runtime.engines.onnx_runtime import create_session_options, onnxruntime

PROVIDER = "CUDAExecutionProvider"


@functools.cache
def _load_cuda_libraries() -> None:
    """Load CUDA and cuDNN if they were installed by pip."""
    onnxruntime.preload_dlls()


class CudaBackend(GpuBackend):
    name = "cuda"
    is_channels_last = True  # the layout of tensor cores, in which cuDNN also fuses the bias

    def _load_graph(self) -> None:
        if PROVIDER not in onnxruntime.get_available_providers():
            raise BackendUnavailableError(
                "it needs onnxruntime-gpu installed in place of onnxruntime"
            )
        _load_cuda_libraries()
        self._sessions: dict[int, Any] = {}  # by person count
        self.resources.callback(self._sessions.clear)
        self._run_options = onnxruntime.RunOptions()
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def _create_session(self, person_count: int) -> Any:
        """With every axis fixed, shape arithmetic is folded and no node needs the host."""
        options = create_session_options(1, self.graph.get_axes(person_count))
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        provider_options = {
            "prefer_nhwc": str(int(self.is_channels_last)),
            "fuse_conv_bias": str(int(self.is_channels_last)),
            # Without it, cuDNN uses no tensor cores in any precision.
            "use_tf32": str(int(self.graph.precision == "fp16")),
            "device_id": str(self.device_index),
            "user_compute_stream": str(int(self.stream.handle)),
        }
        return onnxruntime.InferenceSession(
            self.graph.onnx, options, [(PROVIDER, provider_options)], enable_fallback=False
        )

    def bind_tensors(self, addresses: Mapping[str, int], person_count: int) -> Enqueue:
        if person_count not in self._sessions:
            self._sessions[person_count] = self._create_session(person_count)
        session, graph = self._sessions[person_count], self.graph
        binding = session.io_binding()
        for bind, signature in (
            (binding.bind_input, graph.inputs),
            (binding.bind_output, graph.outputs),
        ):
            for name, (dtype, shape) in get_tensor_types(graph, signature, person_count).items():
                bind(name, "cuda", self.device_index, np.dtype(dtype).type, shape, addresses[name])
        return functools.partial(session.run_with_iobinding, binding, self._run_options)


class ChannelsFirstCudaBackend(CudaBackend):
    """The provider's default layout, for a graph or a cuDNN version that fails with NHWC."""

    is_channels_last = False
