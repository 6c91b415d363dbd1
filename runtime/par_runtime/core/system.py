"""Queries about the hardware and the installed packages."""

import ctypes
import functools
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

from par_runtime.core.errors import BackendUnavailableError, InputError

_MAX_DEFAULT_THREADS = 4
_MAX_GPU_NAME_BYTES = 256
_CPU_INFO_PATH = Path("/proc/cpuinfo")
_CONFLICTING_PACKAGES = [  # a dependency, and the package that users install to replace it
    ("onnxruntime", "onnxruntime-gpu"),
    ("opencv-python-headless", "opencv-python"),
]


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads` or, if it is None, the number of usable cores, up to four."""
    if threads is None:
        return min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads must be an integer of at least 1, not {threads!r}")
    return threads


@functools.cache
def get_cpu_name() -> str:
    cpu_info = _CPU_INFO_PATH.read_text() if _CPU_INFO_PATH.exists() else ""
    if match := re.search(r"model name\s*: (.+)", cpu_info):
        return match[1]
    return platform.processor() or platform.machine()


def get_gpu_name(device_index: int) -> str:
    """Return the name of a CUDA device, or raise `BackendUnavailableError` if it is unavailable.

    This queries NVIDIA's driver, since ONNX Runtime lists its CUDA provider even without a GPU.
    """
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise BackendUnavailableError("no NVIDIA driver is installed") from error
    device = ctypes.c_int()
    error_code = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), device_index)
    if error_code:
        raise BackendUnavailableError(
            f"there is no CUDA device {device_index} (driver error {error_code})"
        )
    name_buffer = ctypes.create_string_buffer(_MAX_GPU_NAME_BYTES)
    driver.cuDeviceGetName(name_buffer, len(name_buffer), device)
    return name_buffer.value.decode()


def _is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))


def find_package_conflicts() -> list[str]:
    """Describe installed packages that overwrite each other's files, which pip does not detect."""
    return [
        f"{dependency} and {replacement} are both installed and overwrite each other; "
        f"run: pip uninstall -y {dependency} {replacement} && pip install {replacement}"
        for dependency, replacement in _CONFLICTING_PACKAGES
        if _is_installed(replacement) and _is_installed(dependency)
    ]
