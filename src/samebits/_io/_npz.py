"""The archives that scipy.sparse.save_npz writes.

SciPy builds the matrix. Its load_npz would truncate fractional indices, drop the entries that
'indptr' leaves out, and write out of bounds for an 'indptr' that falls.
"""

import zipfile
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from samebits._io._entries import Entries, Values, widened_values
from samebits._io._files import Malformed
from samebits._io._npy import read_npy


def read_npz(stream: BinaryIO) -> Entries:
    try:
        with zipfile.ZipFile(stream) as archive:
            if "format.npy" not in archive.namelist():
                raise Malformed(
                    "this archive is not a SciPy sparse matrix. Write a sparse matrix with "
                    "scipy.sparse.save_npz, or a dense array with numpy.save."
                )
            return _matrix(archive)
    # The last two are for encryption and a damaged directory.
    except (ValueError, TypeError, ArithmeticError, RuntimeError, OSError) as error:
        raise Malformed(
            f"the sparse matrix is corrupt: {str(error).rstrip('.')}. Save it again with "
            "scipy.sparse.save_npz."
        ) from None


def _matrix(archive: zipfile.ZipFile) -> Entries:
    def member(name: str) -> NDArray[Any]:
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"'{name}' is missing")
        with archive.open(f"{name}.npy") as stream:
            return read_npy(stream)

    def integers(name: str, ndim: int = 1) -> NDArray[np.int64]:
        if (array := member(name)).dtype.kind not in "iu" or array.ndim != ndim:
            raise ValueError(f"'{name}' is not a {ndim}-D array of integers")
        return array.astype(np.int64)

    data, shape = widened_values(member("data")), tuple(integers("shape").tolist())
    if len(shape) != 2 or min(shape) < 0:
        raise ValueError(f"{shape[:4]} is not the shape of a matrix")
    parts: tuple[object, ...]
    match layout := member("format").astype(str).tolist():
        case "coo" if "coords.npy" in archive.namelist():
            rows, columns = integers("coords", ndim=2)
            parts = data, (rows, columns)
        case "coo":
            parts = data, (integers("row"), integers("col"))
        case "csr" | "csc" | "bsr":
            indices, pointers = integers("indices"), integers("indptr")
            if pointers[-1:].tolist() != [len(indices)] or (pointers[1:] < pointers[:-1]).any():
                raise ValueError(f"'indptr' does not rise to the {len(indices):,} entries")
            parts = data, indices, pointers
        case "dia":
            return _diagonals(data, integers("offsets"), shape)
        case _:
            raise ValueError("its format is none of coo, csr, csc, bsr and dia")
    matrix = getattr(scipy.sparse, f"{layout}_array")(parts, shape=shape)
    if layout == "bsr" and np.remainder(shape, matrix.blocksize).any():
        raise ValueError("the blocks do not fit the shape")
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    entries: Entries = matrix.tocoo()
    return entries


def _diagonals(data: Values, offsets: NDArray[np.int64], shape: tuple[int, int]) -> Entries:
    """SciPy's conversion takes memory for every row that the shape claims."""
    if data.ndim != 2 or len(data) != len(offsets):
        raise ValueError("'data' does not have one row for each offset")
    # The format cannot tell a stored zero from padding; like SciPy, take every zero for padding.
    diagonal, columns = np.nonzero(data)
    rows = columns - offsets[diagonal]
    inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    values = data[diagonal, columns][inside]
    return scipy.sparse.coo_array((values, (rows[inside], columns[inside])), shape=shape)
