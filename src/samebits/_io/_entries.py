"""A matrix as the list of entries that its file holds, duplicates and stored zeros included."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from samebits._io._files import Malformed

Values: TypeAlias = NDArray[Any]  # float64 or complex128
Entries: TypeAlias = "coo_array[Any, tuple[int, int]]"

_MAX_EMPTY_ROWS = 2**20


def widened_values(array: NDArray[Any]) -> Values:
    if array.dtype.kind not in "biufc":
        raise Malformed(f"the values have type {array.dtype}. Save them as float64 or complex128.")
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def check_size_is_credible(shape: tuple[int, int], entries: int) -> None:
    """Refuse a shape that the content cannot fill, before anything of that size is allocated."""
    if max(shape) > entries + _MAX_EMPTY_ROWS:
        raise Malformed(
            f"the header claims a {shape[0]:,} x {shape[1]:,} matrix, but the number of entries "
            f"is only {entries:,}. Correct the size, or drop the empty rows and columns."
        )
