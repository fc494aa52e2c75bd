"""The observer of each thread, for the hooks that all threads share."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator

from samebits._checker.watching.observer import Observer


class _State(threading.local):
    def __init__(self) -> None:
        self.observers: list[Observer | None] = []


_state = _State()
checked_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
inherited: list[Callable[[], Observer | None]] = []  # ways to find that of autograd's threads


def observer() -> Observer | None:
    if _state.observers:
        return _state.observers[-1]
    return next(filter(None, (find() for find in inherited)), None)


@contextlib.contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    """None is for the checker's own work."""
    _state.observers.append(observer)
    try:
        yield
    finally:
        _state.observers.pop()
