"""Support for objects that a forked child process inherits without their threads."""

import ctypes
import os
from typing import Protocol
from weakref import WeakSet


class ForkAware(Protocol):
    def reset_after_fork(self) -> None:
        """Discard the locks and thread pools of the parent process. Called in the child."""


_instances: WeakSet[ForkAware] = WeakSet()


def register_for_fork(instance: ForkAware) -> None:
    """Call `instance.reset_after_fork` in each child that is forked while `instance` is alive."""
    _instances.add(instance)


def leak_object(value: object) -> None:
    """Prevent the destructor of `value`, which would wait for threads that the child lacks."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _reset_instances() -> None:
    for instance in list(_instances):
        instance.reset_after_fork()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_reset_instances)
