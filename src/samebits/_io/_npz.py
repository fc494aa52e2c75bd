"""The archives that scipy.sparse.save_npz writes.

scipy.sparse.load_npz trusts the index arrays, and a bad one makes later calls read out of bounds.
"""

import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from samebits._io._entries import MAX_DIMENSION, Entries, real_values
from samebits._io._files import Malformed
from samebits._io._npy import read_npy

_Indices = NDArray[np.int64]
_Triplets = tuple[_Indices, _Indices, NDArray[np.float64]]


def read_npz(stream: BinaryIO) -> Entries:
    try:
        with zipfile.ZipFile(stream) as archive:
            return _read_entries(archive)
    except (RuntimeError, OSError, UnicodeError) as error:  # encryption, or a damaged directory
        raise _corrupt(str(error)) from None


def _read_entries(archive: zipfile.ZipFile) -> Entries:
    if "format.npy" not in archive.namelist():
        raise Malformed(
            "this archive is not a SciPy sparse matrix. Write a sparse matrix with "
            "scipy.sparse.save_npz, or a dense array with numpy.save."
        )
    sizes = _integers(archive, "shape").tolist()
    if len(sizes) != 2 or not all(0 <= size <= MAX_DIMENSION for size in sizes):
        raise _corrupt(f"{tuple(sizes[:4])} is not the shape of a matrix")
    shape = sizes[0], sizes[1]
    data = real_values(_member(archive, "data"))
    match _member(archive, "format").tolist():
        case b"coo" | "coo":
            rows, columns, values = _coo(archive, data)
        case b"csr" | "csr":
            rows, columns, values = _compressed(archive, data, shape[0])
        case b"csc" | "csc":
            columns, rows, values = _compressed(archive, data, shape[1])
        case b"bsr" | "bsr":
            rows, columns, values = _bsr(archive, data, shape)
        case b"dia" | "dia":
            rows, columns, values = _dia(archive, data, shape)
        case _:
            raise _corrupt("its format is none of coo, csr, csc, bsr and dia")
    if not rows.shape == columns.shape == values.shape:
        raise _corrupt("the numbers of indices and values differ")
    _check_range("row", rows, shape[0])
    _check_range("column", columns, shape[1])
    return Entries(shape, rows, columns, values)


def _coo(archive: zipfile.ZipFile, data: NDArray[np.float64]) -> _Triplets:
    if "coords.npy" not in archive.namelist():
        return _integers(archive, "row"), _integers(archive, "col"), data
    coordinates = _integers(archive, "coords", ndim=2)
    if len(coordinates) != 2:
        raise _corrupt("'coords' does not have two rows")
    return coordinates[0], coordinates[1], data


def _compressed(archive: zipfile.ZipFile, data: NDArray[np.float64], majors: int) -> _Triplets:
    pointers, minor = _integers(archive, "indptr"), _integers(archive, "indices")
    if len(pointers) != majors + 1:
        raise _corrupt(f"'indptr' has {len(pointers):,} elements, not {majors + 1:,}")
    if pointers[0] != 0 or pointers[-1] != len(minor) or (pointers[1:] < pointers[:-1]).any():
        raise _corrupt(f"'indptr' does not rise from 0 to the number of entries, {len(minor):,}")
    return np.repeat(np.arange(majors, dtype=np.int64), np.diff(pointers)), minor, data


def _bsr(archive: zipfile.ZipFile, data: NDArray[np.float64], shape: tuple[int, int]) -> _Triplets:
    if data.ndim != 3 or 0 in data.shape[1:]:
        raise _corrupt("'data' is not a list of blocks")
    count, height, width = data.shape
    block_rows, block_columns, _ = _compressed(archive, data, shape[0] // height)
    if len(block_rows) != count or shape[0] % height or shape[1] % width:
        raise _corrupt("the blocks do not fit the indices or the shape")
    _check_range("block column", block_columns, shape[1] // width)
    block, row, column = np.unravel_index(np.arange(data.size), data.shape)
    return block_rows[block] * height + row, block_columns[block] * width + column, data.ravel()


def _dia(archive: zipfile.ZipFile, data: NDArray[np.float64], shape: tuple[int, int]) -> _Triplets:
    offsets = _integers(archive, "offsets")
    if data.ndim != 2 or len(data) != len(offsets):
        raise _corrupt("'data' does not have one row for each offset")
    # The format cannot tell a stored zero from padding; like SciPy, take every zero for padding.
    diagonal, columns = np.nonzero(data)
    rows = columns - offsets[diagonal]
    inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return rows[inside], columns[inside], data[diagonal, columns][inside]


def _member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    if f"{name}.npy" not in archive.namelist():
        raise _corrupt(f"'{name}' is missing")
    with archive.open(f"{name}.npy") as stream:
        return read_npy(stream)


def _integers(archive: zipfile.ZipFile, name: str, ndim: int = 1) -> _Indices:
    array = _member(archive, name)
    if array.dtype.kind not in "iu" or array.ndim != ndim:
        raise _corrupt(f"'{name}' is not a {ndim}-D array of integers")
    return array.astype(np.int64)


def _check_range(name: str, indices: _Indices, size: int) -> None:
    outside = (indices < 0) | (indices >= size)
    if outside.any():
        raise _corrupt(f"{name} index {indices[outside.argmax()]} is outside 0 to {size - 1}")


def _corrupt(problem: str) -> Malformed:
    return Malformed(
        f"the sparse matrix is corrupt: {problem}. Save it again with scipy.sparse.save_npz."
    )
