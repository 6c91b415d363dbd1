"""Tensors in pinned and device memory, and copies of images."""

import ctypes
from typing import Any

import numpy as np

from par_runtime.core import DEFAULT_STREAM, Array, GpuImage, InputError
from par_runtime.core.cuda_api import DeviceScope, call_cuda, cudart
from par_runtime.engines.buffer_layout import BufferLayout, TensorTypes
from par_runtime.engines.cuda.stream import Resources, Stream

_INFER_DIRECTION = cudart.cudaMemcpyKind.cudaMemcpyDefault


def allocate_device_memory(byte_count: int, resources: Resources) -> int:
    return int(resources.create(cudart.cudaMalloc, cudart.cudaFree, byte_count))


def enqueue_copy(target: int, source: int, byte_count: int, stream: Stream) -> None:
    call_cuda(cudart.cudaMemcpyAsync, target, source, byte_count, _INFER_DIRECTION, stream.handle)


def enqueue_image_copy(target: int, image: GpuImage, stream_handle: Any) -> None:
    """Copy `image` to the address `target`, without the padding of its rows."""
    height, row_bytes = image.shape[0], 3 * image.shape[1]
    arguments = target, row_bytes, image.address, image.pitch, row_bytes, height
    call_cuda(cudart.cudaMemcpy2DAsync, *arguments, _INFER_DIRECTION, stream_handle)


def is_pinned(array: Array) -> bool:
    """Return whether `array` is one contiguous range of page-locked memory."""
    if not array.flags.c_contiguous:
        return False
    attributes = call_cuda(cudart.cudaPointerGetAttributes, array.ctypes.data)
    return bool(attributes.type == cudart.cudaMemoryType.cudaMemoryTypeHost)


def get_image_device(image: GpuImage) -> int:
    attributes = call_cuda(cudart.cudaPointerGetAttributes, image.address)
    if attributes.type == cudart.cudaMemoryType.cudaMemoryTypeUnregistered:
        raise InputError("the image's address is not in CUDA's memory")
    return int(attributes.device)


def download_image(image: GpuImage) -> Array:
    """Copy `image` to the host, after its stream has written it."""
    pixels = np.empty(image.shape, np.uint8)
    stream_handle = image.stream or DEFAULT_STREAM
    with DeviceScope(get_image_device(image)):
        enqueue_image_copy(pixels.ctypes.data, image, stream_handle)
        call_cuda(cudart.cudaStreamSynchronize, stream_handle)
    return pixels


class TensorBlock:
    """The same tensors in pinned memory (`views`) and in device memory (`addresses`)."""

    def __init__(self, tensor_types: TensorTypes, stream: Stream, resources: Resources) -> None:
        layout = BufferLayout(tensor_types)
        self._stream = stream
        self._byte_count = layout.byte_count
        self._host = resources.create(cudart.cudaMallocHost, cudart.cudaFreeHost, layout.byte_count)
        self._device = allocate_device_memory(layout.byte_count, resources)
        memory = (ctypes.c_byte * layout.byte_count).from_address(self._host)
        self.views = layout.create_views(memoryview(memory))
        self.addresses = {name: self._device + offset for name, offset in layout.offsets.items()}
        for view in self.views.values():
            view.fill(0)

    def enqueue_upload(self) -> None:
        enqueue_copy(self._device, self._host, self._byte_count, self._stream)

    def enqueue_download(self) -> None:
        enqueue_copy(self._host, self._device, self._byte_count, self._stream)
