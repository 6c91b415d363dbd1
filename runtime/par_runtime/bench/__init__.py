"""The measurements and reports of `par-bench`."""

from par_runtime.bench.environment import describe_environment, verify_loaded_engines
from par_runtime.bench.gpu_check import check_gpu
from par_runtime.bench.plot import render_report
from par_runtime.bench.report import format_gpu_check, format_report
from par_runtime.bench.startup import measure_startup
from par_runtime.bench.timing import (
    DEFAULT_FRAME_SIZE,
    FRAME_SIZES,
    PERSON_COUNTS,
    Summary,
    Workload,
    measure_latency,
)

__all__ = [
    "DEFAULT_FRAME_SIZE",
    "FRAME_SIZES",
    "PERSON_COUNTS",
    "Summary",
    "Workload",
    "check_gpu",
    "describe_environment",
    "format_gpu_check",
    "format_report",
    "measure_latency",
    "measure_startup",
    "render_report",
    "verify_loaded_engines",
]
