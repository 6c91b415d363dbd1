"""The offsets of several tensors in one block of memory, so that one copy transfers them all."""

import math
from collections.abc import Buffer

import numpy as np

from par_runtime.bundle import OnnxGraph, Signature
from par_runtime.core import Arrays

ALIGNMENT = 256  # TensorRT requires it of every tensor's address.

TensorTypes = dict[str, tuple[str, tuple[int, ...]]]  # tensor name: dtype and shape


def get_tensor_types(graph: OnnxGraph, signature: Signature, person_count: int) -> TensorTypes:
    shapes = graph.get_shapes(signature, person_count)
    return {name: (dtype, shapes[name]) for name, (dtype, _) in signature.items()}


class BufferLayout:
    def __init__(self, tensor_types: TensorTypes) -> None:
        self._tensor_types = tensor_types
        self.offsets: dict[str, int] = {}
        self.byte_count = 0
        for name, (dtype, shape) in tensor_types.items():
            self.offsets[name] = self.byte_count
            tensor_bytes = math.prod(shape) * np.dtype(dtype).itemsize
            self.byte_count += math.ceil(tensor_bytes / ALIGNMENT) * ALIGNMENT

    def create_views(self, memory: Buffer) -> Arrays:
        """Return each tensor as an array that shares `memory`."""
        return {
            name: np.ndarray(shape, dtype, memory, self.offsets[name])
            for name, (dtype, shape) in self._tensor_types.items()
        }
