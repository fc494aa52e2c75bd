"""Lets the command line watch a solve without paying for x at every iteration."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Receives the iteration count, the residual norm and the tolerance.
Monitor = Callable[[int, float, float], None]

current_monitor: ContextVar[Monitor | None] = ContextVar("current_monitor", default=None)


@contextmanager
def monitored_by(monitor: Monitor) -> Iterator[None]:
    token = current_monitor.set(monitor)
    try:
        yield
    finally:
        current_monitor.reset(token)
