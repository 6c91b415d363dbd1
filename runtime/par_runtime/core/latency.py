"""Latency statistics over many frames."""

from typing import Any

import numpy as np

TARGET_MS = 1.6
PERCENTILES = (50, 95, 99, 100)
PERCENTILE_NAMES = ("p50", "p95", "p99", "max")
MAX_SAMPLES = 100_000
_STAGE_ORDER = ("preprocess", "backbone", "track", "pose", "mesh", "graph", "cluster", "dann")


class LatencyLog:
    """Keeps the latest `MAX_SAMPLES` frames, so that an endless stream takes constant memory."""

    def __init__(self) -> None:
        self.frames = 0
        self._columns: list[str] = []

    def add(self, latency_ms: dict[str, float], decode_ms: float) -> None:
        """Record one frame. The first frame's `latency_ms` determines the stages."""
        if not self.frames:
            self._columns = [name for name in (*_STAGE_ORDER, "total") if name in latency_ms]
            self._samples = np.full((MAX_SAMPLES, len(self._columns) + 1), np.nan, np.float32)
        row = [latency_ms[name] for name in self._columns]
        self._samples[self.frames % MAX_SAMPLES] = *row, decode_ms
        self.frames += 1

    def report(self, engines: dict[str, str]) -> dict[str, Any]:
        """Return each stage's percentiles, and the fraction of frames within `TARGET_MS`."""
        samples = self._samples[: self.frames].astype(float).round(3)
        totals = samples[:, self._columns.index("total")]
        percentiles = np.percentile(samples, PERCENTILES, axis=0).T.round(3).tolist()
        return {
            "frames": self.frames,
            "engines": engines,
            "target_ms": TARGET_MS,
            "within_target": float(np.mean(totals <= TARGET_MS)),
            "latency_ms": {
                name: dict(zip(PERCENTILE_NAMES, row, strict=True))
                for name, row in zip([*self._columns, "decode"], percentiles, strict=True)
            },
        }
