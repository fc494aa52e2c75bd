"""Carries the mode into processes that multiprocessing starts. A spawned one inherits nothing."""

import functools
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any


def _run_covered(process: Any, enable: Callable[[], None]) -> None:
    del process.run
    enable()
    process.run()


def cover_processes(enabler: Callable[[], Callable[[], None]]) -> Callable[[], None]:
    """`enabler` gives what a new process is to call first. Returns the function that ends it."""
    start = BaseProcess.start

    def start_covered(process: Any) -> None:
        process.run = functools.partial(_run_covered, process, enabler())
        try:
            start(process)
        finally:
            del process.run

    BaseProcess.start = start_covered  # type: ignore[method-assign, assignment]
    return lambda: setattr(BaseProcess, "start", start)
