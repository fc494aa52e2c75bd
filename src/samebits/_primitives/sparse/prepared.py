"""Any sparse matrix as checked CSR arrays of our own."""

from typing import Any

import numpy as np

from samebits._arrays import View, describe, describe_any, place, to_numpy_any
from samebits._arrays.parts import join, split
from samebits._core.dtypes import INT32, INT64, default_type, sum_type
from samebits._core.layout import Shape
from samebits._core.locks import made_once
from samebits._plans import BadStructure
from samebits._primitives import grouping
from samebits._primitives.registry import plain
from samebits._primitives.shapes import with_axis
from samebits._primitives.sparse.formats import Parts, SparseMatrix, is_sparse, parts_of
from samebits._primitives.sparse.product import Csr, multiply
from samebits._primitives.sparse.structure import corruption, views_of


class Prepared(SparseMatrix):
    """A snapshot of a sparse matrix, on the same device. Products with it never wait for the host.

    Its terms are the stored entries, duplicates and stored zeros included.
    """

    __module__ = "samebits.sparse"
    __array_ufunc__ = None  # so that NumPy leaves `x @ a` to __rmatmul__

    def __init__(self, matrix: Csr) -> None:
        self._csr = matrix

    @property
    def shape(self) -> Shape:
        return self._csr.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._csr.values.dtype.numpy

    @property
    def nnz(self) -> int:
        return self._csr.values.shape[0]

    @made_once
    def T(self) -> "Prepared":
        """The transpose, which is built on first use and takes as much memory again."""
        csr = self._csr
        return _from_entries(csr.shape[::-1], csr.values, csr.indices, self._rows())

    def diagonal(self) -> Any:
        """The main diagonal; duplicates are added exactly and rounded once, as by `sum`."""
        return plain.astype(self._diagonal, describe_any(self._diagonal).dtype)

    @made_once
    def _diagonal(self) -> Any:
        values, size = self._csr.values, min(self.shape)
        keys = grouping.diagonal_keys(self._rows(), self._csr.indices, elsewhere=size)
        dtype = default_type(sum_type(values.dtype), values.library.x64)
        bins = values.library.upload(np.zeros(size + 1, dtype.numpy), values)
        return values.library.head(plain.index_add(bins, keys.array, values.array), size)

    def __matmul__(self, dense: Any) -> Any:
        return plain.matmul(self, dense)

    def __rmatmul__(self, dense: Any) -> Any:
        raise TypeError("A prepared matrix multiplies from the left. For x @ a, use (a.T @ x.T).T.")

    def __reduce__(self) -> tuple[Any, ...]:
        # A view holds an address, which must not outlive this process.
        shape, *views = self._csr
        return from_parts, ("csr", shape, *(view.array for view in views))

    def __repr__(self) -> str:
        rows, columns = self.shape
        device = self._csr.values.device
        return f"<Prepared {rows} x {columns} {self.dtype} matrix, {self.nnz} entries, on {device}>"

    @made_once
    def _real_form(self) -> Csr:
        return _with_parts_apart(self._csr)

    def _rows(self) -> View:
        return grouping.rows_of_entries(self._csr.pointers, self.nnz)


def prepare(a: Any) -> Prepared:
    """Check and convert a sparse matrix once, for repeated products with `@` or `matmul`.

    It takes SciPy, CuPy and PyTorch CSR, CSC and COO, and JAX BCOO. The result holds a copy, so
    later changes to `a` do not reach it.
    """
    return a if isinstance(a, Prepared) else from_parts(*parts_of(a))


def csr_of(a: Any) -> Csr:
    return prepare(a)._csr


def real_form_of(a: Prepared) -> Csr:
    """A complex matrix with two columns for each of its own, one for each part."""
    return a._real_form


def _with_parts_apart(csr: Csr) -> Csr:
    (rows, columns), values, pointers, indices = csr
    (entries,), part, library = values.shape, values.dtype.part, values.library
    index = grouping.index_type(values, rows, 2 * columns, 2 * entries)
    two, both = (library.upload(np.array(x, index.numpy), values) for x in (2, [0, 1]))
    doubled = describe(plain.fma(indices.relaid(with_axis(indices.layout, 1)), two, both))
    return Csr(
        (rows, 2 * columns),
        describe(plain.astype(values.relaid(((2 * entries,), (part.size,), part)), part)),
        describe(plain.multiply(pointers, two)),
        describe(plain.astype(doubled.relaid(((2 * entries,), (index.size,), index)), index)),
    )


def prepare_on(a: Any, device: str) -> Prepared:
    format, shape, *arrays = parts_of(a)
    return from_parts(format, shape, *(place(to_numpy_any(array), device) for array in arrays))


def from_parts(format: str, shape: Shape, values: Any, first: Any, second: Any) -> Prepared:
    parts = Parts(format, tuple(shape), values, first, second)
    values, first, second = views_of(parts)
    (rows, columns), (entries,) = parts.shape, values.shape
    index = grouping.index_type(values, rows, columns, entries)
    try:
        minor = grouping.checked_indices(second, rows if format == "csc" else columns, index)
        if format == "coo":
            major = grouping.checked_indices(first, rows, index)
        else:
            major = grouping.checked_pointers(first, entries, index)
    except BadStructure:
        raise corruption(parts) from None
    if format == "csr":
        return Prepared(
            Csr(parts.shape, describe_any(plain.astype(values.array, values.dtype)), major, minor)
        )
    if format == "csc":
        return _from_entries(parts.shape, values, minor, grouping.rows_of_entries(major, entries))
    return _from_entries(parts.shape, values, major, minor)


def _from_entries(shape: Shape, values: View, rows: View, columns: View) -> Prepared:
    pointers, order = grouping.sort_by_key(rows, shape[0], columns.dtype, checked=True)
    if values.dtype.is_complex:
        parts = split(plain.astype(values, values.dtype))  # PyTorch cannot view a matrix's own
        taken = [grouping.take(describe(part), columns, order) for part in parts]
        values, columns = describe_any(join(taken[0][0].array, taken[1][0].array)), taken[0][1]
    else:
        values, columns = grouping.take(values, columns, order)
    return Prepared(Csr(shape, values, pointers, columns))


def product(a: Any, dense: Any, add: Any, dtype: Any) -> Any:
    """a @ dense + add for any sparse `a`. Plain CSR is read in place, and checked on the way."""
    if is_sparse(dense):
        raise TypeError(
            "matmul() multiplies a sparse matrix by a dense one. Make the second dense."
        )
    if not isinstance(a, Prepared):
        parts = parts_of(a)
        describe(parts.values)  # refuses a complex matrix before it is converted
        _, pointers, indices = views = views_of(parts)
        if (
            parts.format == "csr"
            and 0 not in parts.shape
            and pointers.dtype is indices.dtype in (INT32, INT64)
            and all(view.layout[1] == (view.dtype.size,) for view in views)
        ):
            try:
                return multiply(Csr(parts.shape, *views), dense, add, dtype, checked=False)
            except BadStructure:
                raise corruption(parts) from None
        a = from_parts(*parts)
    return multiply(a._csr, dense, add, dtype, checked=True)
