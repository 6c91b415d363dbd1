"""Graceful shutdown on SIGINT, SIGTERM and SIGHUP."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_GRACE_PERIOD_SECONDS = 5.0  # Launchers such as `timeout` deliver a signal twice.
_SIGNAL_EXIT_STATUS_BASE = 128  # as in POSIX shells
_HANDLED_SIGNALS = [  # Windows has no SIGHUP.
    member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Raise `SystemExit` on the first signal, with status 128 plus the signal's number.

    A later signal kills the process, but only after a grace period in which outputs can close.
    Ignored signals stay ignored, and outside the main thread no handler is installed.
    """
    first_signal_time: float | None = None

    def handle_signal(signal_number: int, _frame: object) -> None:
        nonlocal first_signal_time
        if first_signal_time is None:
            first_signal_time = monotonic()
            raise SystemExit(_SIGNAL_EXIT_STATUS_BASE + signal_number)
        if monotonic() - first_signal_time > _GRACE_PERIOD_SECONDS:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for signal_number in _HANDLED_SIGNALS:
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                previous_handlers[signal_number] = signal.signal(signal_number, handle_signal)
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
