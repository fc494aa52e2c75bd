"""Locks and lazy values for threads, in a process that may fork at any moment.

A child has only the thread that forked, so a lock that another thread held would never be freed.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_generation = 0  # how many forks lie between this process and the first


class ProcessLock:
    """Use it as ``with lock():``. A forked child gets a fresh one.

    What it guards must be sound at every moment, as the child may find a change half made.
    """

    def __init__(self, *, reentrant: bool = False) -> None:
        self._kind = threading.RLock if reentrant else threading.Lock
        self._locks: dict[int, AbstractContextManager[object]] = {}

    def __call__(self) -> AbstractContextManager[object]:
        return self._locks.get(_generation) or self._locks.setdefault(_generation, self._kind())


class made_once(Generic[Value]):
    """A cached property whose value is unique: a thread that loses the race takes the winner's.

    Python's own may give two values, or before 3.12 holds one lock for the whole class.
    """

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._make.__name__, self._make(instance))
        return value


def _in_child() -> None:
    global _generation
    _generation += 1


os.register_at_fork(after_in_child=_in_child)
