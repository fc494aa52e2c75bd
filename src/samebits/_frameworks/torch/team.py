"""Lends PyTorch's OpenMP threads to our kernels. _kernels/cpu/pool.h says why."""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Iterator
from typing import Any

import torch


@functools.cache
def _libraries() -> tuple[Any, Any]:
    ours = importlib.import_module("samebits._native")
    return ctypes.CDLL(ours.__file__), ctypes.CDLL(torch._C.__file__)


def lend() -> None:
    """For the calling thread, whose workers GOMP_parallel has started."""
    ours, theirs = _libraries()
    ours.samebits_lend_team(theirs.GOMP_parallel, theirs.omp_get_max_threads)


@contextlib.contextmanager
def ending_loans() -> Iterator[None]:
    try:
        yield
    finally:
        _libraries()[0].samebits_end_loans()
