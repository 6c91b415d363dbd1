"""The base of the GPU back ends: a run is one CUDA graph launch and one wait."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from par_runtime.bundle import OnnxGraph
from par_runtime.core import Arrays, get_gpu_name
from par_runtime.core.cuda_api import DeviceScope
from par_runtime.engines.base import EngineInputs
from par_runtime.engines.buffer_layout import get_tensor_types
from par_runtime.engines.cuda.memory import TensorBlock
from par_runtime.engines.cuda.stream import Enqueue, Resources, Stream, enter_setup


class _Replay(NamedTuple):
    inputs: TensorBlock
    outputs: TensorBlock
    launch: Enqueue  # uploads `inputs`, runs the graph and downloads `outputs`


class GpuBackend(ABC):
    """A subclass only enqueues its library's kernels; buffers, copies and capture are here.

    It creates a stream unless it is given one to share.
    """

    name: str
    fixed_shapes = True

    def __init__(self, graph: OnnxGraph, device_index: int, stream: Stream | None = None) -> None:
        self.graph = graph
        self.device_index = device_index
        self.device = get_gpu_name(device_index)
        self.resources = Resources()
        self._replays: dict[int, _Replay] = {}
        with enter_setup(device_index), Resources() as cleanup_on_error:
            cleanup_on_error.push(self.resources)
            self.stream = stream or Stream(self.resources)
            self._load_graph()
            cleanup_on_error.pop_all()

    @abstractmethod
    def _load_graph(self) -> None:
        """Load `self.graph`, and register whatever must be released with `self.resources`."""

    @abstractmethod
    def bind_tensors(self, addresses: Mapping[str, int], person_count: int) -> Enqueue:
        """Return the function that enqueues one run on the tensors at the device `addresses`."""

    def create_on_same_stream(self, graph: OnnxGraph) -> GpuBackend:
        return type(self)(graph, self.device_index, self.stream)

    def _capture_replay(self, person_count: int) -> _Replay:
        inputs, outputs = (
            TensorBlock(
                get_tensor_types(self.graph, signature, person_count), self.stream, self.resources
            )
            for signature in (self.graph.inputs, self.graph.outputs)
        )
        enqueue_run = self.bind_tensors(inputs.addresses | outputs.addresses, person_count)
        steps = [inputs.enqueue_upload, enqueue_run, outputs.enqueue_download]
        return _Replay(inputs, outputs, self.stream.capture_graph(steps, self.resources))

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        if person_count not in self._replays:
            with enter_setup(self.device_index):
                self._replays[person_count] = self._capture_replay(person_count)
        replay = self._replays[person_count]
        for name, view in replay.inputs.views.items():
            np.copyto(view, inputs[name])
        with DeviceScope(self.device_index):
            replay.launch()
            self.stream.synchronize()
        return {name: view.copy() for name, view in replay.outputs.views.items()}

    def close(self) -> None:
        with enter_setup(self.device_index):
            self._replays.clear()
            self.resources.close()
