"""Memory for the steps of a dense product. Fresh pages are slow, so one modest block is kept."""

import collections
import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from samebits._core.layout import round_up
from samebits._native import address_of

MOST_KEPT = 128 << 20

_kept: collections.deque[NDArray[np.uint8]] = collections.deque(maxlen=1)


@contextlib.contextmanager
def host_workspace(size: int) -> Iterator[int]:
    try:
        memory = _kept.pop()
    except IndexError:
        memory = np.empty(0, np.uint8)
    if memory.size < size + 64:
        del memory
        memory = np.empty(size + 64, np.uint8)
    yield round_up(address_of(memory), 64)
    if memory.size <= MOST_KEPT:
        _kept.append(memory)
