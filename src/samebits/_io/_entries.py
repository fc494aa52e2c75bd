"""A matrix as the list of entries that its file holds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from samebits._io._files import Malformed

# An index is parsed as a float64, which holds every integer up to here.
MAX_DIMENSION = 2**53 - 1
_MAX_EMPTY_ROWS = 2**20


@dataclass(frozen=True)
class Entries:
    """Zero-based coordinates and values, duplicates and stored zeros included."""

    shape: tuple[int, int]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float64]

    @classmethod
    def of_dense(cls, matrix: NDArray[np.float64]) -> Self:
        height, width = matrix.shape
        rows, columns = np.divmod(np.arange(matrix.size, dtype=np.int64), max(width, 1))
        return cls((height, width), rows, columns, matrix.ravel())


def real_values(array: NDArray[Any]) -> NDArray[np.float64]:
    if array.dtype.kind == "c":
        raise complex_values()
    if array.dtype.kind not in "biuf":
        raise Malformed(f"the values have type {array.dtype}. Save them as float64.")
    return array.astype(np.float64)


def complex_values(line: int | None = None) -> Malformed:
    return Malformed(
        "the values are complex, and samebits handles real numbers only. Write the system in "
        "its real form, [[Re A, -Im A], [Im A, Re A]].",
        line,
    )


def check_size_is_credible(shape: tuple[int, int], entries: int) -> None:
    """Refuse a shape that the content cannot fill, before anything of that size is allocated."""
    if max(shape) > entries + _MAX_EMPTY_ROWS:
        raise Malformed(
            f"the header claims a {shape[0]:,} x {shape[1]:,} matrix, but the number of entries "
            f"is only {entries:,}. Correct the size, or drop the empty rows and columns."
        )
