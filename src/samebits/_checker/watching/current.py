"""The observer of each thread, for the hooks that all threads share."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits._checker.watching.observer import Observer


class _State(threading.local):
    observer: Observer | None = None


_state = _State()
checked_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def observer() -> Observer | None:
    return _state.observer


@contextlib.contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    """None is for the checker's own work."""
    outer, _state.observer = _state.observer, observer
    try:
        yield
    finally:
        _state.observer = outer
