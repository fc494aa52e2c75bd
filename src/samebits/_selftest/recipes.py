"""One line of text that describes a test input: ``DTYPE SHAPE PATTERN [KEY=VALUE ...]``.

``float32 33x257 cancel axis=0 layout=F``
    A dense array whose runs lie along `axis` (the last by default). `layout` is C, F, "transposed"
    (each matrix of a batch by columns), "reversed" (negative strides) or "spaced" (every other
    element of a larger array).
``int32 1000 index bound=10``
    Indices below `bound`, placed so that the terms of the pattern "cancel" meet in one bin.
``float64 300x900 plain sparse=csr index=int32 lengths=0-40 long=700,5000``
    A sparse matrix, with duplicates and unsorted entries. Each row has a length in the range
    `lengths`, except for the rows of the lengths in `long`, which are spread evenly among them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._selftest.patterns import Slots, fill


@dataclass(frozen=True)
class SparseInput:
    """A matrix's entries, row by row, and the format in which to hand them over."""

    format: str
    shape: tuple[int, int]
    values: NDArray[Any]
    rows: NDArray[Any]
    columns: NDArray[Any]

    def parts(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return (values, indptr, indices), or (values, rows, columns) for COO."""
        if self.format == "csr":
            return self.values, _pointers(self.rows, self.shape[0]), self.columns
        order = np.argsort(self.columns, kind="stable")
        if self.format == "csc":
            return self.values[order], _pointers(self.columns, self.shape[1]), self.rows[order]
        return self.values[order], self.rows[order], self.columns[order]


Input = NDArray[Any] | SparseInput


def build(recipe: str, seed: int) -> Input:
    dtype, dimensions, pattern, *settings = recipe.split()
    shape = tuple(int(n) for n in dimensions.split("x"))
    options = dict(setting.split("=") for setting in settings)
    if "sparse" in options:
        return _sparse(dtype, (shape[0], shape[1]), pattern, options, seed)

    axis = int(options.get("axis", -1)) % len(shape)
    others = shape[:axis] + shape[axis + 1 :]
    slots = _slots(seed, np.full(math.prod(others), shape[axis]))
    if pattern == "index":
        flat = slots.echoed().below(int(options["bound"])).astype(dtype)
    else:
        flat = fill(pattern, dtype, slots)
    array = np.moveaxis(flat.reshape(*others, shape[axis]), -1, axis)
    return _laid_out(array, options.get("layout", "C"))


def _sparse(
    dtype: str, shape: tuple[int, int], pattern: str, options: dict[str, str], seed: int
) -> SparseInput:
    least, most = map(int, options["lengths"].split("-"))
    lengths = least + _slots(seed, np.array([shape[0]])).below(most - least + 1, stream=4)
    long = [int(n) for n in options["long"].split(",")] if "long" in options else []
    for k, length in enumerate(long):
        lengths[(2 * k + 1) * shape[0] // (2 * len(long))] = length
    slots = _slots(seed, lengths)
    columns = slots.echoed().below(shape[1], stream=5)
    index = options.get("index", "int32")
    return SparseInput(
        options["sparse"],
        shape,
        fill(pattern, dtype, slots),
        slots.run.astype(index),
        columns.astype(index),
    )


def _slots(seed: int, lengths: NDArray[np.int64]) -> Slots:
    run = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
    starts = np.cumsum(lengths) - lengths
    return Slots(seed, run, np.arange(len(run), dtype=np.int64) - starts[run], lengths[run])


def _pointers(index: NDArray[Any], size: int) -> NDArray[Any]:
    return np.concatenate([[0], np.cumsum(np.bincount(index, minlength=size))]).astype(index.dtype)


def _laid_out(array: NDArray[Any], layout: str) -> NDArray[Any]:
    match layout:
        case "C":
            return np.ascontiguousarray(array)
        case "F":
            return np.asfortranarray(array)
        case "transposed":
            return np.ascontiguousarray(array.swapaxes(-1, -2)).swapaxes(-1, -2)
        case "reversed":
            return np.flip(np.flip(array).copy())
        case "spaced":
            return np.repeat(array, 2, axis=-1)[..., ::2]
    raise ValueError(f"A recipe's layout is C, F, transposed, reversed or spaced, not {layout!r}.")
