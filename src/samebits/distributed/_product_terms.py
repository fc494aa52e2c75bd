"""Copies out the terms of chosen elements of a product, for the exact route.

An element is named by its `row`, which starts with any batch axes, and its `column`: an array for
each of those axes that the result has.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe, to_numpy
from samebits._core.locks import made_once
from samebits._plans import CPU
from samebits._primitives import plain
from samebits._primitives.sparse.product import Csr
from samebits.distributed._copies import handed_to, take

Index = Sequence[HostArray]


class DenseTerms:
    def __init__(self, a: View, b: View, lead: View) -> None:
        self._a, self._b, self._lead = a, b, lead
        self._columns_picked = 0

    def length(self) -> int:
        return self._a.shape[-1]

    def at(self, row: Index, column: Index) -> list[Any]:
        batch = row[: len(row) - (len(self._a.shape) > 1)]
        self._columns_picked += sum(map(len, column))
        # Each term of a column misses the cache, so for many columns one transposition is cheaper.
        if 4 * self._columns_picked * self.length() > math.prod(self._b.shape):
            columns = lines_of(self._transposed, [*batch, *column], -1, self._lead)
        else:
            columns = lines_of(self._b, [*batch, *column], -2, self._lead)
        return [lines_of(self._a, row, -1, self._lead), columns]

    @made_once
    def _transposed(self) -> View:
        b = self._b
        shape, strides = ((*steps[:-2], steps[-1], steps[-2]) for steps in b.layout[:2])
        swapped = View(b.array, b.address, (shape, strides, b.dtype), b.library, b.backend)
        return describe(plain.astype(swapped, b.dtype))


class SparseTerms:
    """Rows are padded to one length with products of two zeros."""

    def __init__(self, a: Csr, b: View, lead: View) -> None:
        self._a, self._b, self._lead = a, b, lead

    def length(self) -> int:
        return int(np.diff(self._on_host[1]).max())

    def at(self, row: Index, column: Index) -> list[Any]:
        values, pointers, indices = self._on_host
        *batch, rows = row
        starts, lengths = pointers[rows], pointers[rows + 1] - pointers[rows]
        is_stored = np.arange(lengths.max()) < lengths[:, None]
        element, term = np.nonzero(is_stored)
        entry = starts[element] + term
        index = (*(at[element] for at in batch), indices[entry], *(at[element] for at in column))
        factors = []
        for stored in (values[entry], to_numpy(take(self._b.array, index))):
            padded = np.zeros(is_stored.shape, stored.dtype)
            padded[is_stored] = stored
            factors.append(_beside(self._lead, padded))
        return factors

    @made_once
    def _on_host(self) -> list[HostArray]:
        return [to_numpy(view.array) for view in self._a[1:]]


def lines_of(x: View, index: Index, along: int | None, lead: View) -> Any:
    """x's lines along one axis, or else its elements. Its other axes broadcast to `index`."""
    rank = len(x.shape)
    others = tuple(k for k in range(rank) if along is None or k != max(rank + along, 0))
    if not others:
        return x
    own = zip(others, index[len(index) - len(others) :], strict=True)
    return _beside(lead, take(x.array, tuple(at % x.shape[k] for k, at in own), others))


def _beside(lead: View, array: Any) -> Any:
    is_apart = isinstance(array, np.ndarray) and lead.backend is not CPU
    return handed_to(lead, array) if is_apart else array
