"""The three collectives that we ask of an engine, and the buffers that it takes."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, to_numpy
from samebits._core.dtypes import DType
from samebits._core.layout import Shape
from samebits.distributed._copies import handed_to


class Link(abc.ABC):
    """A buffer is a C-contiguous array in memory that the engine reaches: here, the host's.

    Counts are in rows, along a buffer's first axis. An engine never does float arithmetic.
    """

    engine: str
    key: int  # tells this group from the process's others
    rank: int
    size: int
    has_sent_header: bool = False  # in the one call that a link serves

    @abc.abstractmethod
    def all_to_all(self, rows: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        """Send `sent[r]` consecutive rows to rank r, and fill `out` with what arrives."""

    @abc.abstractmethod
    def all_gather(self, rows: Any, out: Any, counts: Sequence[int]) -> None:
        """Fill `out` with every rank's rows, in rank order."""

    @abc.abstractmethod
    def add_words(self, words: Any) -> None:
        """Replace a buffer, read as int64s, by its sum over the ranks."""

    def near(self, data: View) -> "Link":
        """The link that best carries an array on this device."""
        return self

    def load(self, array: Any) -> Any:
        """Any array as a buffer with at least one axis. It may share the array's memory."""
        return np.ascontiguousarray(to_numpy(array))

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return np.empty(shape, dtype.numpy)

    def deliver(self, buffer: Any, like: View) -> Any:
        """Give up a buffer to the caller's library and device."""
        return handed_to(like, buffer)


def bytes_of(buffer: HostArray) -> HostArray:
    """A flat view. Neither engine knows bfloat16 from NumPy, and neither needs to."""
    flat = buffer.reshape(-1)
    return flat.view(np.uint8) if flat.size else np.empty(0, np.uint8)
