"""Compiled forms of two NumPy expressions that run on every frame.

The backbone leaves the caches cold, and NumPy's general machinery then costs tens of microseconds.
"""

import cython
import numpy as np
from cython.cimports.par_runtime.core.buffers import (
    FloatMatrix,
    InDoubleMatrix,
    InDoubleVector,
    InFloatMatrix,
)

from par_runtime.core.types import Array


def select_rows(matrix: Array, indices: list[int]) -> Array:
    """Return `matrix[indices]` as float32, for `indices` that are not negative."""
    index: cython.Py_ssize_t
    source: InFloatMatrix = np.ascontiguousarray(matrix, np.float32)
    selected = np.empty((len(indices), source.shape[1]), np.float32)
    target: FloatMatrix = selected
    for row in range(target.shape[0]):
        index = indices[row]
        if not 0 <= index < source.shape[0]:
            raise IndexError(f"index {index} is out of range for {source.shape[0]} rows")
        for column in range(source.shape[1]):
            target[row, column] = source[index, column]
    return selected


def scale_columns(matrix: Array, gains: InDoubleVector, offsets: InDoubleVector) -> Array:
    """Return `matrix * gains + offsets`, computed in float64 and rounded to float32."""
    source: InDoubleMatrix = np.ascontiguousarray(matrix, np.float64)
    if not source.shape[1] == gains.shape[0] == offsets.shape[0]:
        raise ValueError(f"gains and offsets must each have {source.shape[1]} elements")
    scaled = np.empty((source.shape[0], source.shape[1]), np.float32)
    target: FloatMatrix = scaled
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column] * gains[column] + offsets[column]
    return scaled
