"""The preprocess stage: resizing a frame on the host or the GPU, for the backbone to read."""

import logging
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from par_runtime.core import Array, Arrays, EngineError, GpuImage, Image, Size, get_image_size
from par_runtime.engines import THUMBNAIL_STRIDE, Engine
from par_runtime.pipeline.model import Model
from par_runtime.preprocessing import DownscaledView, Letterbox, Thumbnail

if TYPE_CHECKING:
    from par_runtime.engines.cuda.frame_engine import FrameEngine

# Above these frame sizes, resizing on the host takes less time than transferring the whole frame.
MAX_PAGEABLE_UPLOAD_PIXELS = 1280 * 1024
MAX_PINNED_UPLOAD_PIXELS = 2560 * 1440
# Buffers for larger frames are allocated only if the frame arrives in GPU memory.
MAX_PREALLOCATED_PIXELS = 4096 * 2304

log = logging.getLogger(__name__)

_USE_GIVEN = {False: np.zeros(1, np.float32), True: np.ones(1, np.float32)}


def copy_to_host(image: Image) -> Array:
    """Return `image` itself if it is in host memory."""
    if not isinstance(image, GpuImage):
        return image
    from par_runtime.engines.cuda.memory import download_image

    return download_image(image)


def _create_box_inputs(boxes: Array, use_boxes: bool) -> Arrays:
    return {"given": boxes, "use_given": _USE_GIVEN[use_boxes]}


class Preprocessor(Protocol):
    """For frames of one size. Hold `lock` from `load_frame` until the last use of `thumbnail`."""

    letterbox: Letterbox
    lock: AbstractContextManager[Any]
    thumbnail: Thumbnail  # of the loaded frame, once the backbone has run
    has_fixed_cost: bool  # whether the backbone's time is independent of the number of boxes

    def load_frame(self, image: Image) -> None: ...

    def run_backbone(self, boxes: Array, use_boxes: bool) -> Arrays:
        """Describe `boxes` (fractions of the input) if `use_boxes`, or else detect as many."""

    def run_downscaled_view(self, view: DownscaledView) -> Arrays:
        """Run the backbone on `view` of the loaded frame."""


def _get_view_engine(model: Model) -> Engine | None:
    size = model.settings.detection.downscaled_view_size
    engine = model.get_engine("backbone", size) if size else None
    if engine:
        engine.prepare_shapes()
    return engine


def _run_on_host_view(engine: Engine | None, view: DownscaledView, canvas: Array) -> Arrays:
    assert engine is not None
    inputs = _create_box_inputs(view.boxes, True) | {"image": view.render(canvas)}
    return engine.run(inputs, len(view.boxes))


class HostPreprocessor:
    has_fixed_cost = False

    def __init__(self, model: Model, letterbox: Letterbox) -> None:
        self.letterbox = letterbox
        self.lock: AbstractContextManager[Any] = nullcontext()
        self.thumbnail = letterbox.create_thumbnail(letterbox.canvas, 1)
        self._engine = model.get_engine("backbone", letterbox.input_size)
        self._view_engine = _get_view_engine(model)

    def load_frame(self, image: Image) -> None:
        self.letterbox(copy_to_host(image))

    def run_backbone(self, boxes: Array, use_boxes: bool) -> Arrays:
        inputs = _create_box_inputs(boxes, use_boxes) | {"image": self.letterbox.canvas}
        return self._engine.run(inputs, len(boxes))

    def run_downscaled_view(self, view: DownscaledView) -> Arrays:
        return _run_on_host_view(self._view_engine, view, self.letterbox.canvas)


class GpuPreprocessor:
    has_fixed_cost = True
    thumbnail: Thumbnail

    def __init__(self, model: Model, letterbox: Letterbox, frame_engine: FrameEngine) -> None:
        self.letterbox = letterbox
        self.lock: AbstractContextManager[Any] = frame_engine.engine.lock
        self._frame_engine = frame_engine
        self._pixel_count = letterbox.size[0] * letterbox.size[1]
        input_size = letterbox.input_size
        self._identity_grid = Letterbox(input_size, [input_size]).sampling_grid
        if self._pixel_count <= MAX_PREALLOCATED_PIXELS:
            frame_engine.prepare_frame_size(letterbox.size)
        if self._pixel_count > MAX_PAGEABLE_UPLOAD_PIXELS:
            frame_engine.prepare_frame_size(input_size)
        view_size = model.settings.detection.downscaled_view_size
        self._view_engine = _get_view_engine(model)
        self._view_frame_engine = model.get_frame_engine(view_size) if view_size else None
        if self._view_frame_engine:
            self._view_frame_engine.prepare_frame_size(input_size)

    def _is_resized_on_gpu(self, image: Image) -> bool:
        if isinstance(image, GpuImage) or self._pixel_count <= MAX_PAGEABLE_UPLOAD_PIXELS:
            return True
        from par_runtime.engines.cuda.memory import is_pinned

        return self._pixel_count <= MAX_PINNED_UPLOAD_PIXELS and is_pinned(image)

    def load_frame(self, image: Image) -> None:
        if self._is_resized_on_gpu(image):
            self._grid = self.letterbox.sampling_grid
            self._frame_engine.load_frame(image)
        else:
            self._grid = self._identity_grid
            self._frame_engine.load_frame(self.letterbox(copy_to_host(image)))

    def run_backbone(self, boxes: Array, use_boxes: bool) -> Arrays:
        inputs = _create_box_inputs(boxes, use_boxes) | self._grid
        outputs = self._frame_engine.run(inputs, len(boxes))
        self.thumbnail = self.letterbox.create_thumbnail(outputs["thumbnail"], THUMBNAIL_STRIDE)
        return outputs

    def run_downscaled_view(self, view: DownscaledView) -> Arrays:
        image, frame_engine = self._frame_engine.device_image, self._view_frame_engine
        if frame_engine is None:  # The GPU back end failed verification at the view's size.
            return _run_on_host_view(self._view_engine, view, copy_to_host(image))
        grid = view.create_sampling_grid(get_image_size(image))
        with frame_engine.engine.lock:
            frame_engine.load_frame(image)
            return frame_engine.run(_create_box_inputs(view.boxes, True) | grid, len(view.boxes))


def create_preprocessor(model: Model, size: Size, panorama: bool) -> Preprocessor:
    """Load and prepare every backbone engine that frames of `size` can need."""
    letterbox = model.settings.input.create_letterbox(size, panorama)
    if frame_engine := model.get_frame_engine(letterbox.input_size):
        try:
            return GpuPreprocessor(model, letterbox, frame_engine)
        except EngineError as error:
            log.warning("frames of %dx%d are resized on the host: %s", *size, error)
    return HostPreprocessor(model, letterbox)
