"""Lag and recovery time against real servers on loopback.

python -m benchmarks.live
"""

import itertools
import logging
import threading
from collections.abc import Iterator
from time import monotonic, sleep

import numpy as np

from par_runtime import Frame, Model, Recognizer, read_frames
from tools.streams import SERVER_KINDS, Server
from tools.streams.camera import measure_frame_age

FPS = 30
PROCESSING_SECONDS = 0.1  # for each frame, so the source is three times as fast as the consumer
WARMUP_FRAMES = 20
MEASURED_FRAMES = 200
OUTAGE_SECONDS = (0.5, 3, 7.3, 12)


def describe_lag(frames: Iterator[Frame], recognizer: Recognizer) -> str:
    ages = []
    dropped_counts = []
    for frame in itertools.islice(frames, WARMUP_FRAMES + MEASURED_FRAMES):
        deadline = monotonic() + PROCESSING_SECONDS
        ages.append(measure_frame_age(frame.image))
        dropped_counts.append(frame.dropped)
        recognizer(frame.image, frame.time)
        sleep(max(deadline - monotonic(), 0))
    lags = np.array(ages[WARMUP_FRAMES:]) * FPS
    return (
        f"the median lag is {np.median(lags):.1f} source frames and the maximum {lags.max():.1f}; "
        f"{np.mean(dropped_counts[WARMUP_FRAMES:]):.1f} frames are dropped for each one read"
    )


def measure_recovery(
    server: Server, frames: Iterator[Frame], recognizer: Recognizer, outage_seconds: float
) -> float:
    """Return the seconds from the server's restart to the next result."""
    server.kill()
    restart_time = monotonic() + outage_seconds
    restart_timer = threading.Timer(outage_seconds, server.start)
    restart_timer.start()
    for frame in frames:
        recognizer(frame.image, frame.time)
        if monotonic() - measure_frame_age(frame.image) > restart_time:
            break
    restart_timer.join()
    return monotonic() - restart_time


def benchmark_server(model: Model, kind: str) -> None:
    with Server(kind, FPS) as server:
        server.start()
        frames = read_frames(server.url)
        recognizer = Recognizer(model)
        print(f"{kind}: {describe_lag(frames, recognizer)}", flush=True)
        delays = [measure_recovery(server, frames, recognizer, outage) for outage in OUTAGE_SECONDS]
        formatted_delays = ", ".join(f"{delay:.1f}" for delay in delays)
        print(f"{kind}: results resume after {formatted_delays} s", flush=True)


def main() -> None:
    logging.disable(logging.WARNING)
    with Model() as model:
        for kind in SERVER_KINDS:
            benchmark_server(model, kind)


if __name__ == "__main__":
    main()
