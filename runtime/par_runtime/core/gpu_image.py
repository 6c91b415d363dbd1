"""Images in GPU memory, described by DLPack or the CUDA Array Interface."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from par_runtime.core.errors import InputError
from par_runtime.core.types import Array

DEFAULT_STREAM = 1  # the handle of CUDA's legacy stream, in CUDA and in both protocols
_DLPACK_HOST_DEVICES = (1, 3)  # pageable and pinned
_DLPACK_CUDA_DEVICES = (2, 13)  # device and managed
_DLPACK_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


@dataclass(frozen=True)
class GpuImage:
    address: int
    shape: tuple[int, ...]
    pitch: int  # bytes from one row to the next
    stream: int | None = None  # the CUDA stream that writes the pixels
    owner: object = None  # keeps the memory allocated
    dtype = np.dtype(np.uint8)


Image = Array | GpuImage


class _DLTensor(ctypes.Structure):
    """The first member of DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_get_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _validate_layout(dtype: object, shape: tuple[int, ...]) -> None:
    if dtype != "uint8" or len(shape) != 3 or shape[2] != 3 or 0 in shape:
        raise InputError(f"the image must be BGR uint8 (height, width, 3), not {dtype} {shape}")


def _get_pitch(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> int:
    height, width, _ = shape
    row_bytes = 3 * width
    row_stride, pixel_stride, channel_stride = strides or (row_bytes, 3, 1)
    has_packed_pixels = channel_stride == 1 and (width == 1 or pixel_stride == 3)
    if not has_packed_pixels or (height > 1 and row_stride < row_bytes):
        raise InputError(f"an image on the GPU needs contiguous rows, not strides {strides}")
    return max(row_stride, row_bytes)


def _import_dlpack(image: Any, device_index: int) -> GpuImage:
    from par_runtime.core.cuda_api import DeviceScope

    with DeviceScope(device_index):  # PyTorch exports only tensors on the current device.
        capsule = image.__dlpack__(stream=DEFAULT_STREAM)
    # The capsule is not consumed, so it frees the tensor when it is garbage-collected.
    tensor = _get_capsule_pointer(capsule, b"dltensor").contents
    shape = tuple(tensor.shape[: tensor.ndim])
    _validate_layout(f"{_DLPACK_TYPE_NAMES.get(tensor.type_code, 'other')}{tensor.bits}", shape)
    pitch = _get_pitch(shape, tuple(tensor.strides[:3]) if tensor.strides else None)
    return GpuImage(tensor.data + tensor.byte_offset, shape, pitch, DEFAULT_STREAM, capsule)


def _import_cuda_array(image: Any, interface: dict[str, Any]) -> GpuImage:
    shape = tuple(interface["shape"])
    _validate_layout(np.dtype(interface["typestr"]), shape)
    # Before version 3, the interface does not name the stream that writes the pixels.
    stream = interface.get("stream") if interface["version"] >= 3 else DEFAULT_STREAM
    pitch = _get_pitch(shape, interface.get("strides"))
    return GpuImage(interface["data"][0], shape, pitch, stream, image)


def _import_array(image: Any) -> Image:
    has_dlpack = hasattr(image, "__dlpack_device__")
    device_type, device_index = image.__dlpack_device__() if has_dlpack else (None, 0)
    if device_type in _DLPACK_CUDA_DEVICES:
        return _import_dlpack(image, device_index)
    if interface := getattr(image, "__cuda_array_interface__", None):
        return _import_cuda_array(image, interface)
    if device_type not in _DLPACK_HOST_DEVICES:
        raise InputError(
            "the image must be a numpy array, or a DLPack or CUDA array in host or CUDA "
            f"memory, not {type(image).__name__}"
        )
    return np.from_dlpack(image)


def validate_image(image: Any) -> Image:
    """Accept any array of BGR uint8 pixels, in host or GPU memory, without copying it."""
    try:
        imported = image if isinstance(image, np.ndarray) else _import_array(image)
    except BufferError as error:
        raise InputError(f"the image cannot be exported through DLPack: {error}") from error
    _validate_layout(imported.dtype, imported.shape)
    return imported
