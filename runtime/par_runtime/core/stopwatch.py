"""Timing of one frame's stages."""

import cython
from cython.cimports.cpython.time import perf_counter
from cython.cimports.libc.math import rint

STAGES = ("preprocess", "backbone", "track", "graph", "cluster", "dann")
_ZERO_DURATIONS = dict.fromkeys(("total", *STAGES), 0.0)


@cython.final
@cython.cclass
class Stopwatch:
    """Starts when it is created. Its stages are `STAGES` and `extra_stages`."""

    _start_time: float
    _lap_time: float
    _seconds: dict[str, float]

    def __init__(self, extra_stages: tuple[str, ...] = ()) -> None:
        self._start_time = self._lap_time = perf_counter()
        self._seconds = _ZERO_DURATIONS.copy()
        for stage in extra_stages:
            self._seconds[stage] = 0.0

    def lap(self, stage: str) -> None:
        """Add the time since the previous lap to `stage`."""
        now = perf_counter()
        self._seconds[stage] += now - self._lap_time
        self._lap_time = now

    def stop(self) -> dict[str, float]:
        """Return the total and each stage's duration in milliseconds, to three decimals."""
        self._seconds["total"] = perf_counter() - self._start_time
        return {stage: rint(seconds * 1e6) / 1e3 for stage, seconds in self._seconds.items()}
