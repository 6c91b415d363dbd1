"""Start-up time and peak memory, which are measured in a new process."""

import json
import re
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

from par_runtime.bench.timing import Summary, Workload, measure_latency
from par_runtime.core import EngineError
from par_runtime.pipeline import Model

FRAMES_BEFORE_PEAK = 10
_CHILD_PROGRAM = f"from {__name__} import run_child; run_child()"


def measure_startup(model_arguments: dict[str, Any], workload: Workload) -> Summary:
    """Return the time from launching Python to the first result, and the peak resident memory."""
    request = json.dumps([model_arguments, workload], default=str)
    command = [sys.executable, "-P", "-c", _CHILD_PROGRAM, request]
    start_time = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        process.stdout.readline()
        seconds = perf_counter() - start_time
        peak_megabytes = process.stdout.read()
    if process.returncode:
        raise EngineError(f"the start-up run ended with status {process.returncode}")
    return {"startup_seconds": round(seconds, 2), "peak_memory_mb": json.loads(peak_megabytes)}


def _read_peak_megabytes() -> int | None:
    """Linux only. `getrusage` would include the parent's memory."""
    status = Path("/proc/self/status")
    match = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return round(int(match[1]) * 1024 / 1e6) if match else None


def run_child() -> None:
    """Print an empty line at the first result, and then the peak memory."""
    model_arguments, workload_fields = json.loads(sys.argv[1])
    workload = Workload(*workload_fields)
    with Model(**model_arguments) as model:
        measure_latency(model, workload, 1, warmup_frames=0)
        print(flush=True)
        measure_latency(model, workload, FRAMES_BEFORE_PEAK, warmup_frames=0)
        print(json.dumps(_read_peak_megabytes()))
