"""Finds the arrays inside each library's sparse matrices. No duplicate is ever merged."""

import functools
from typing import Any, NamedTuple

import numpy as np

from samebits._core.errors import UnsupportedOperation
from samebits._core.layout import Shape


class Parts(NamedTuple):
    """For "csr" and "csc", pointers and indices; for "coo", rows and columns."""

    format: str
    shape: Shape
    values: Any
    first: Any
    second: Any


class SparseMatrix:
    """The base of our own sparse matrices."""


@functools.cache
def _package_of_class(kind: type) -> str | None:
    if issubclass(kind, SparseMatrix):
        return "samebits"
    for cls in kind.__mro__:
        if cls.__module__.startswith(("scipy.sparse.", "cupyx.scipy.sparse.")):
            return "scipy" if hasattr(kind, "tocoo") else None
        if cls.__module__.startswith("jax.experimental.sparse."):
            return "jax"
        if cls.__module__ == "torch" and cls.__name__ == "Tensor":
            return "torch"
    return None


def _package(matrix: Any) -> str | None:
    package = _package_of_class(matrix.__class__)
    return None if package == "torch" and "sparse" not in str(matrix.layout) else package


def is_sparse(matrix: Any) -> bool:
    return _package(matrix) is not None


def parts_of(matrix: Any) -> Parts:
    reader = _READERS.get(_package(matrix) or "")
    if reader is None:
        raise TypeError(
            "Expected a sparse matrix from SciPy, CuPy, PyTorch or JAX, not "
            f"{type(matrix).__name__}. Dense arrays go straight to matmul and the solvers."
        )
    shape = tuple(map(int, matrix.shape))
    if len(shape) != 2:
        raise ValueError(f"A sparse matrix must be 2-D, not of shape {shape}. Reshape it first.")
    format, *arrays = reader(matrix)
    return Parts(format, shape, *arrays)


def _read_scipy(matrix: Any) -> tuple[Any, ...]:
    if matrix.format in ("csr", "csc"):
        values, pointers, indices = matrix.data, matrix.indptr, matrix.indices
        # SciPy allows spare room after the last entry.
        if isinstance(pointers, np.ndarray) and pointers.ndim == 1 and pointers.size:
            used = max(int(pointers[-1]), 0)
            values, indices = values[:used], indices[:used]
        return matrix.format, values, pointers, indices
    if matrix.format == "dia" and isinstance(matrix.data, np.ndarray):  # tocoo() drops its zeros
        columns = np.broadcast_to(np.arange(matrix.data.shape[1]), matrix.data.shape)
        rows = columns - matrix.offsets[:, None]
        inside = (rows >= 0) & (rows < matrix.shape[0]) & (columns < matrix.shape[1])
        return "coo", matrix.data[inside], rows[inside], columns[inside]
    entries = matrix if matrix.format == "coo" else matrix.tocoo()
    return "coo", entries.data, entries.row, entries.col


def _read_torch(matrix: Any) -> tuple[Any, ...]:
    from samebits._arrays.torch_arrays import refuse_recording
    from samebits._frameworks.torch.tensors import coo_indices, coo_values

    refuse_recording(matrix)
    format = str(matrix.layout).removeprefix("torch.sparse_")
    if format not in ("csr", "csc", "coo") or matrix.dense_dim():
        raise TypeError(
            "samebits reads sparse CSR, CSC and COO tensors of single numbers, not blocks. "
            "Convert it first, for example with a.to_sparse_csr()."
        )
    matrix = matrix.detach()
    if format == "csr":
        return format, matrix.values(), matrix.crow_indices(), matrix.col_indices()
    if format == "csc":
        return format, matrix.values(), matrix.ccol_indices(), matrix.row_indices()
    return format, coo_values(matrix), *coo_indices(matrix)


def _read_jax(matrix: Any) -> tuple[Any, ...]:
    import jax

    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(matrix)):
        raise UnsupportedOperation(
            "samebits cannot read a traced sparse matrix. Call sb.sparse.prepare(a) outside jit, "
            "and let the jitted function use the result."
        )
    with jax.ensure_compile_time_eval():
        return _read_bcoo(matrix.to_bcoo() if type(matrix).__name__ == "BCSR" else matrix)


def _read_bcoo(matrix: Any) -> tuple[Any, ...]:
    if type(matrix).__name__ != "BCOO" or matrix.n_batch or matrix.n_dense:
        raise TypeError(
            "samebits reads JAX's BCOO and BCSR without batch or dense axes. "
            "Convert it first, for example with a.update_layout(n_batch=0, n_dense=0)."
        )
    values, rows, columns = matrix.data, matrix.indices[:, 0], matrix.indices[:, 1]
    # JAX pads a matrix with entries that lie past its shape.
    last_row, last_column = (min(n - 1, np.iinfo(rows.dtype).max) for n in matrix.shape)
    stored = (rows <= max(last_row, 0)) & (columns <= max(last_column, 0)) & (0 not in matrix.shape)
    if not stored.all():
        values, rows, columns = values[stored], rows[stored], columns[stored]
    return "coo", values, rows, columns


_READERS = {"scipy": _read_scipy, "torch": _read_torch, "jax": _read_jax}
