"""Low-priority threads that overlap decoding, drawing and encoding with inference."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

MAX_QUEUE_LENGTH = 4
_NICENESS_INCREMENT = 10


def _lower_thread_priority() -> None:
    """Let inference preempt the calling thread. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS_INCREMENT
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


def _create_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1, initializer=_lower_thread_priority)


def prefetch[Item](items: Generator[Item]) -> Generator[Item]:
    """Yield `items`, reading up to `MAX_QUEUE_LENGTH` of them in advance in a thread.

    No item may be None. An exception is raised after the items that precede it.
    """
    with closing(items), _create_executor() as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(MAX_QUEUE_LENGTH))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, items, None))
            yield item


class BackgroundWorker:
    """Runs jobs in order in a thread.

    After a job fails, the rest are skipped, and `submit_job` or `close` raises its error once.
    """

    def __init__(self) -> None:
        self._executor = _create_executor()
        self._futures: deque[Future[None]] = deque()
        self._has_failed = False

    def submit_job(self, job: Callable[[], None]) -> None:
        """Queue `job`, blocking while more than `MAX_QUEUE_LENGTH` jobs are pending."""
        self._futures.append(self._executor.submit(self._run_job, job))
        if len(self._futures) > MAX_QUEUE_LENGTH:
            self._futures.popleft().result()

    def close(self) -> None:
        """Wait for all jobs."""
        self._executor.shutdown()
        while self._futures:
            self._futures.popleft().result()

    def _run_job(self, job: Callable[[], None]) -> None:
        if self._has_failed:
            return
        try:
            job()
        except BaseException:
            self._has_failed = True
            raise
