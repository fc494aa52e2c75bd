"""One rank's rows of a square matrix, which fetch the entries of a vector that they need."""

from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe, like, to_numpy
from samebits._arrays.parts import as_pairs, from_pairs, is_complex
from samebits._core.array import Array
from samebits._core.dtypes import INT64, DType
from samebits._primitives.sparse.prepared import from_parts
from samebits._primitives.sparse.product import Csr
from samebits.distributed._copies import join, take
from samebits.distributed._link import Link
from samebits.linalg._operators import Matrix, diagonal_of


class Rows(Matrix):
    """All the terms of a row are on one rank, so it is rounded as in one process."""

    def apply(self, v: Array, dtype: DType) -> Any:
        return super().apply(self._extended(v), dtype)

    def residual(self, b: Array, x: Array, dtype: DType) -> Any:
        return super().residual(b, self._extended(x), dtype)

    def _extended(self, v: Array) -> Any:
        return from_pairs(self._fetched(as_pairs(v))) if is_complex(v) else self._fetched(v)

    def _fetched(self, v: Array) -> Any:
        """The rows of a real array that this rank's columns meet."""
        raise NotImplementedError


class DenseRows(Rows):
    """These need the whole vector."""

    def __init__(self, link: Link, rows: View, counts: list[int]) -> None:
        super().__init__(rows.array)
        self._link, self._counts = link, counts

    def diagonal(self) -> Any:
        first = sum(self._counts[: self._link.rank])
        return diagonal_of(self._matrix[:, first:])

    def _fetched(self, v: Array) -> Any:
        view = describe(v)
        whole = self._link.empty((sum(self._counts), *view.shape[1:]), view.dtype)
        self._link.all_gather(self._link.load(v), whole, self._counts)
        return self._link.deliver(whole, view)


class Halo:
    """The columns of other ranks in which this rank's rows have entries, and who needs ours."""

    def __init__(self, link: Link, csr: Csr, counts: list[int]) -> None:
        starts = np.cumsum([0, *counts])
        first, own = int(starts[link.rank]), counts[link.rank]
        columns = to_numpy(csr.indices.array) - first
        foreign = np.flatnonzero(columns.view(f"u{columns.itemsize}") >= own)
        needed, places = np.unique(columns[foreign] + np.int64(first), return_inverse=True)
        # Own columns come first and the halo after, which keeps the diagonal where it was.
        columns[foreign] = own + places
        self.columns, self.size = columns, len(needed)

        ones = [1] * link.size
        self.received: list[int] = np.diff(np.searchsorted(needed, starts)).tolist()
        self.sent: list[int] = _swapped(link, np.array(self.received), ones, ones).tolist()
        self.wanted = _swapped(link, needed, self.received, self.sent) - first


def _swapped(link: Link, integers: HostArray, sent: list[int], received: list[int]) -> HostArray:
    out = link.empty((sum(received),), INT64)
    link.all_to_all(link.load(integers.astype(np.int64)), sent, out, received)
    return to_numpy(out)


class SparseRows(Rows):
    def __init__(self, link: Link, csr: Csr, halo: Halo) -> None:
        rows, values = csr.shape[0], csr.values.array
        parts = values, csr.pointers.array, like(values, halo.columns)
        super().__init__(from_parts("csr", (rows, rows + halo.size), *parts))
        self._link, self._wanted = link, like(values, halo.wanted)
        self._sent, self._received = halo.sent, halo.received

    def _fetched(self, v: Array) -> Any:
        link, view = self._link, describe(v)
        halo = link.empty((sum(self._received), *view.shape[1:]), view.dtype)
        link.all_to_all(link.load(take(v, (self._wanted,))), self._sent, halo, self._received)
        return join(v, link.deliver(halo, view)) if len(halo) else v
