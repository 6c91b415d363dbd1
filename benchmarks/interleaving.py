"""Timing several contenders in alternation, so that they share the machine's noise."""

import itertools
from collections.abc import Callable, Iterator
from time import perf_counter, sleep

import numpy as np

from par_runtime.core import Array
from par_runtime.outputs import format_table

SETTLE_SECONDS = 0.2  # for the previous contender's threads to stop spinning

Timings = Iterator[float]  # Each item runs one call, and is its duration in ms.


def time_calls(calls: Iterator[Callable[[], object]]) -> Timings:
    """Producing a call, such as decoding its frame, is not timed."""
    for call in calls:
        start_time = perf_counter()
        call()
        yield 1e3 * (perf_counter() - start_time)


def interleave(contenders: dict[str, Timings], batch_size: int) -> dict[str, Array]:
    """Take `batch_size` timings from each contender in rotation. The first batch is discarded."""
    timings: dict[str, list[float]] = {name: [] for name in contenders}
    has_more = True
    while has_more:
        has_more = False
        for name, contender in contenders.items():
            sleep(SETTLE_SECONDS)
            batch = list(itertools.islice(contender, batch_size))
            timings[name] += batch
            has_more |= bool(batch)
    return {name: np.array(values[batch_size:]) for name, values in timings.items()}


def print_comparison(title: str, timings: dict[str, Array]) -> None:
    """The speed-ups are over the first entry of `timings`."""
    reference = next(iter(timings.values()))
    rows = [[title, "mean ms", "p50", "p99", "speed-up: mean", "p50"]]
    for name, ms in timings.items():
        statistics = ms.mean(), np.median(ms), np.percentile(ms, 99)
        speedups = reference.mean() / ms.mean(), np.median(reference) / np.median(ms)
        rows.append([name, *(f"{x:.3f}" for x in statistics), *(f"{x:.2f}" for x in speedups)])
    print(format_table(rows), end="\n\n", flush=True)
