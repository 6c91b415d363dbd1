"""NumPy's symmetric eigendecomposition, restricted to the calling thread."""

import threading

import numpy as np
from threadpoolctl import ThreadpoolController

from par_runtime.core import Array

MAX_SINGLE_THREADED_SIZE = 24  # OpenBLAS uses no other thread for a matrix up to this size.
_thread_limit_lock = threading.Lock()
# The search takes milliseconds, so it must not wait for the first large group.
_BLAS_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers


def compute_eigenvectors(matrix: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues of the symmetric `matrix`, and its eigenvectors as columns.

    OpenBLAS's threads would spin for several frames afterwards, on cores that the backbone needs.
    """
    if len(matrix) <= MAX_SINGLE_THREADED_SIZE:
        return np.linalg.eigh(matrix)
    with _thread_limit_lock:
        thread_counts = [(library, library.get_num_threads()) for library in _BLAS_LIBRARIES]
        for library, _ in thread_counts:
            library.set_num_threads(1)
        try:
            return np.linalg.eigh(matrix)
        finally:
            for library, thread_count in thread_counts:
                library.set_num_threads(thread_count)
