"""Upload, resize, backbone and download as one CUDA graph."""

import math
from collections import OrderedDict
from contextlib import closing

import numpy as np

from par_runtime.core import (
    MAX_PEOPLE,
    Arrays,
    EngineError,
    GpuImage,
    Image,
    InputError,
    Size,
    get_image_size,
)
from par_runtime.core.cuda_api import DeviceScope
from par_runtime.engines.base import Engine, EngineInputs
from par_runtime.engines.buffer_layout import TensorTypes, get_tensor_types
from par_runtime.engines.cuda.graph_replay import GpuBackend
from par_runtime.engines.cuda.memory import (
    TensorBlock,
    allocate_device_memory,
    enqueue_copy,
    enqueue_image_copy,
    get_image_device,
    is_pinned,
)
from par_runtime.engines.cuda.stream import Resources, enter_setup
from par_runtime.engines.resize_graph import THUMBNAIL_STRIDE, load_resize_graph
from par_runtime.preprocessing import Letterbox

MAX_FRAME_SIZES = 8  # for each backbone input size; the least recently used is released
MAX_RESIZE_ERROR = 2  # grey levels, against OpenCV


class _FrameReplay:
    """The buffers and CUDA graphs for frames of one size. `resources` owns them."""

    def __init__(
        self, backbone: GpuBackend, frame_size: Size, input_size: Size, resources: Resources
    ) -> None:
        self.resources = resources
        stream, graph = backbone.stream, backbone.graph
        resize_graph = load_resize_graph(frame_size, input_size)
        resize = resources.enter_context(closing(backbone.create_on_same_stream(resize_graph)))
        inputs: TensorTypes = {}
        outputs: TensorTypes = {}
        for part in (resize_graph, graph):
            inputs |= get_tensor_types(part, part.inputs, MAX_PEOPLE)
            outputs |= get_tensor_types(part, part.outputs, MAX_PEOPLE)
        _, image_shape = inputs.pop("image")
        del outputs["image"]

        self.frame = TensorBlock({"frame": inputs.pop("frame")}, stream, resources)
        self.inputs = TensorBlock(inputs, stream, resources)
        self.outputs = TensorBlock(outputs, stream, resources)
        image_address = allocate_device_memory(math.prod(image_shape), resources)
        self.image = GpuImage(image_address, image_shape, 3 * image_shape[1])
        addresses = self.frame.addresses | self.inputs.addresses | self.outputs.addresses
        addresses["image"] = image_address

        steps = [
            self.inputs.enqueue_upload,
            resize.bind_tensors(addresses, MAX_PEOPLE),
            backbone.bind_tensors(addresses, MAX_PEOPLE),
            self.outputs.enqueue_download,
        ]
        self.launch_with_upload = stream.capture_graph(
            [self.frame.enqueue_upload, *steps], resources
        )
        # A graph's addresses are fixed, so a frame in the caller's memory is copied ahead of it.
        self.launch_without_upload = stream.capture_graph(steps, resources)
        self._verify_resize(backbone, Letterbox(frame_size, [input_size]))

    def _verify_resize(self, backbone: GpuBackend, letterbox: Letterbox) -> None:
        frame = self.frame.views["frame"]
        frame[:] = np.random.default_rng(0).integers(256, size=frame.shape, dtype=np.uint8)
        for name, grid in letterbox.sampling_grid.items():
            self.inputs.views[name][:] = grid
        self.launch_with_upload()
        backbone.stream.synchronize()
        expected = letterbox(frame)[::THUMBNAIL_STRIDE, ::THUMBNAIL_STRIDE].astype(np.int16)
        error = np.abs(self.outputs.views["thumbnail"] - expected).max()
        if error > MAX_RESIZE_ERROR:
            raise EngineError(f"the resize graph differs from OpenCV by {error} grey levels")


class FrameEngine:
    """Runs a GPU backbone on frames of any size. The resized frame stays on the device.

    Hold `engine.lock` from `load_frame` until the last use of `device_image` and of the thumbnail.
    """

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.backend, GpuBackend) and engine.graph.size
        self.engine = engine
        self._backend = engine.backend
        self._input_size = engine.graph.size
        self._replays: OrderedDict[Size, _FrameReplay] = OrderedDict()
        self._backend.resources.callback(self._release_replays, 0)

    def _release_replays(self, kept_count: int) -> None:
        while len(self._replays) > kept_count:
            self._replays.popitem(last=False)[1].resources.close()

    def _get_replay(self, frame_size: Size) -> _FrameReplay:
        if frame_size not in self._replays:
            with enter_setup(self._backend.device_index), Resources() as cleanup_on_error:
                self._release_replays(MAX_FRAME_SIZES - 1)
                resources = cleanup_on_error.enter_context(Resources())
                replay = _FrameReplay(self._backend, frame_size, self._input_size, resources)
                cleanup_on_error.pop_all()
            self._replays[frame_size] = replay
        self._replays.move_to_end(frame_size)
        return self._replays[frame_size]

    @property
    def is_in_use(self) -> bool:
        return bool(self._replays)

    def prepare_frame_size(self, frame_size: Size) -> None:
        self.engine.call_locked(self._get_replay, frame_size)

    def _load_frame(self, image: Image) -> None:
        replay = self._replay = self._get_replay(get_image_size(image))
        stream, address = self._backend.stream, replay.frame.addresses["frame"]
        self._launch = replay.launch_without_upload
        with DeviceScope(self._backend.device_index):
            if isinstance(image, GpuImage):
                image_device, model_device = get_image_device(image), self._backend.device_index
                if image_device != model_device:
                    raise InputError(
                        f"the image is on GPU {image_device} and the model on {model_device}"
                    )
                if image.stream:
                    stream.wait_for_stream(image.stream)
                enqueue_image_copy(address, image, stream.handle)
            elif is_pinned(image):
                enqueue_copy(address, image.ctypes.data, image.nbytes, stream)
            else:
                np.copyto(replay.frame.views["frame"], image)
                self._launch = replay.launch_with_upload

    def load_frame(self, image: Image) -> None:
        """Start the transfer of `image`, which must stay unchanged until `run` has returned."""
        self.engine.call_locked(self._load_frame, image)

    def _run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        for name, view in self._replay.inputs.views.items():
            value = inputs[name]
            view[: len(value)] = value
            view[len(value) :] = 0
        with DeviceScope(self._backend.device_index):
            self._launch()
            self._backend.stream.synchronize()
        views = self._replay.outputs.views
        output_slices = self.engine.list_output_slices(person_count)
        outputs = {name: views[name][rows].copy() for name, rows in output_slices}
        outputs["thumbnail"] = views["thumbnail"]
        return outputs

    def run(self, inputs: EngineInputs, person_count: int) -> Arrays:
        """Return the backbone's outputs for the loaded frame, and a view of its "thumbnail".

        `inputs` has the resize graph's sampling grid, and the backbone's inputs but "image".
        """
        return self.engine.call_locked(self._run, inputs, person_count)

    @property
    def device_image(self) -> GpuImage:
        """The backbone's input in the last run."""
        return self._replay.image
