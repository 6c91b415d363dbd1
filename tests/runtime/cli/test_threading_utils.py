import itertools
import threading
from contextlib import closing
from functools import partial

import pytest

from par_runtime.cli.threading_utils import MAX_QUEUE_LENGTH, BackgroundWorker, prefetch


def test_prefetch_yields_every_item_before_the_error():
    def generate_items():
        yield from range(9)
        raise OSError("truncated")

    items = []
    with pytest.raises(OSError, match="truncated"):
        items.extend(prefetch(generate_items()))
    assert items == list(range(9))


def test_prefetch_is_bounded_and_closes_its_source():
    initial_thread_count = threading.active_count()
    counter = itertools.count()
    source = (item for item in counter)
    with closing(prefetch(source)) as items:
        assert next(items) == 0
    assert next(source, None) is None
    assert next(counter) <= MAX_QUEUE_LENGTH + 1
    assert threading.active_count() == initial_thread_count


def test_background_worker_runs_jobs_in_order_and_raises_their_error():
    completed_indices = []
    with pytest.raises(ZeroDivisionError), closing(BackgroundWorker()) as worker:
        for index in range(20):
            worker.submit_job(partial(completed_indices.append, index))
            assert len(completed_indices) >= index - MAX_QUEUE_LENGTH
        worker.submit_job(lambda: 1 / 0)
    assert completed_indices == list(range(20))
