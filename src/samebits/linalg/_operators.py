"""The forms that A and M may take, behind one interface."""

import math
from collections.abc import Callable
from functools import partial
from operator import matmul as apply_with_at
from typing import Any

import numpy as np

from samebits._arrays import describe_any, is_array, like, reshape, to_numpy_any
from samebits._arrays.labels import is_labelled
from samebits._core.dtypes import DType, resolve_any
from samebits._primitives import plain
from samebits._primitives.scalars import dot
from samebits._primitives.sparse.formats import is_sparse
from samebits.sparse import prepare


class ZeroDiagonalError(ValueError):
    """The Jacobi preconditioner does not exist."""

    def __init__(self, row: int) -> None:
        super().__init__(
            f"M='jacobi' divides by the diagonal, but A[{row}, {row}] is zero. "
            "Pass M=None, or a preconditioner of your own."
        )
        self.row = row


class Matrix:
    """A dense or sparse matrix. Each element of a product is rounded once."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def element_type(self, b: Any) -> DType:
        return resolve_any(self._matrix.dtype)

    def apply(self, v: Any, dtype: DType) -> Any:
        return plain.matmul(self._matrix, v, dtype=dtype)

    def residual(self, b: Any, x: Any, dtype: DType) -> Any:
        return plain.matmul(self._matrix, plain.multiply(x, -1.0), add=b, dtype=dtype)

    def diagonal(self) -> Any:
        return diagonal_of(self._matrix)


def diagonal_of(matrix: Any) -> Any:
    rows = matrix.shape[0]
    if not rows and is_array(matrix):  # JAX would put an empty diagonal on its default device
        return like(matrix, np.empty(0, resolve_any(matrix.dtype).numpy))
    return reshape(matrix.diagonal(), (rows,))


class Function:
    """The caller's own code for a product."""

    def __init__(self, name: str, function: Callable[[Any], Any], size: int) -> None:
        self._name = name
        self._function = function
        self._size = size

    def element_type(self, b: Any) -> DType:
        """Found by trying it, since a bare function declares none."""
        return describe_any(self._call(plain.divide(b, 1))).dtype  # the division makes a float copy

    def apply(self, v: Any, dtype: DType) -> Any:
        return plain.astype(self._call(v), dtype)  # a copy, since the function may reuse its buffer

    def residual(self, b: Any, x: Any, dtype: DType) -> Any:
        return plain.subtract(b, self._call(x), dtype=dtype)

    def _call(self, v: Any) -> Any:
        product = self._function(v)
        if not is_array(product):
            raise TypeError(
                f"{self._name} must return an array, but it returned {type(product).__name__}."
            )
        return as_vector(f"{self._name}'s result", product, self._size)


class Jacobi:
    """Division by the diagonal, which rounds once where a stored reciprocal would round twice."""

    def __init__(self, a: Matrix | Function) -> None:
        if not isinstance(a, Matrix):
            raise TypeError(
                "M='jacobi' needs the diagonal, but A is an operator. Pass A as a matrix, "
                "or M=lambda r: samebits.divide(r, diagonal)."
            )
        self._diagonal = a.diagonal()
        ones = plain.divide(self._diagonal, self._diagonal)
        if math.isnan(dot(ones, ones)):  # a good diagonal never has to leave its device
            zeros = np.flatnonzero(to_numpy_any(self._diagonal) == 0)
            if zeros.size:
                raise ZeroDiagonalError(int(zeros[0]))

    def apply(self, v: Any, dtype: DType) -> Any:
        return plain.divide(v, self._diagonal, dtype=dtype)


def as_operator(name: str, operand: Any, size: int) -> Matrix | Function:
    if isinstance(operand, Matrix):
        return operand
    if is_sparse(operand):
        _check_shape(name, operand.shape, size)
        return Matrix(prepare(operand))
    if is_array(operand) or is_labelled(operand) or isinstance(operand, list | tuple):
        dense = describe_any(operand)
        _check_shape(name, dense.shape, size)
        return Matrix(dense.array)
    if hasattr(operand, "shape"):
        _check_shape(name, operand.shape, size)
    if hasattr(operand, "matvec"):
        return Function(name, operand.matvec, size)
    if callable(operand):
        return Function(name, operand, size)
    if hasattr(operand, "__matmul__"):
        return Function(name, partial(apply_with_at, operand), size)
    raise TypeError(
        f"{name} must be a dense or sparse matrix, an object with a matvec method, or a function "
        f"of a vector, but got {type(operand).__name__}."
    )


def as_vector(name: str, operand: Any, size: int) -> Any:
    view = describe_any(operand)
    shape = tuple(view.shape)
    if shape not in ((size,), (size, 1)):
        raise ValueError(f"{name} must have shape ({size},) or ({size}, 1), but has shape {shape}.")
    return view.array if len(shape) == 1 else reshape(view.array, (size,))


def _check_shape(name: str, shape: Any, size: int) -> None:
    shape = tuple(shape)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {shape}.")
    if shape[0] != size:
        raise ValueError(f"{name} has shape {shape}, but b has {size} elements. They must match.")
