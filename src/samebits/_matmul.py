"""Matrix products: NumPy's shape rules, and then a route. docs/matmul.md explains the routes."""

import dataclasses
from typing import Any

from samebits._arrays import gather
from samebits._arrays.labels import check_labels
from samebits._core.dtypes import DType, promote, resolve, result_type
from samebits._core.layout import (
    Axis,
    Layout,
    Shape,
    broadcast_strides,
    coalesce,
    contiguous_strides,
)
from samebits._core.settings import cached_plan
from samebits._ops.operands import PYTHON_NUMBERS, addend_array
from samebits._ops.shapes import broadcast_shape, check_broadcasts_to, dense_reduction, with_axis
from samebits._plans import Backend, Job
from samebits._plans.product_routes import plan_product
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction
from samebits.sparse._formats import is_sparse
from samebits.sparse._prepared import product


def matmul(a: Any, b: Any, *, add: Any = None, dtype: Any = None) -> Any:
    """a @ b + add with every element exact and rounded once, by NumPy's shape rules.

    `a` may be sparse; its terms are then its stored entries, duplicates and zeros included.
    For many products with one sparse matrix, see `sparse.prepare`.
    """
    check_labels("matmul", (a, b, add), product_pairing)
    if is_sparse(a):
        return product(a, b, add, dtype)
    if is_sparse(b):
        raise TypeError("matmul() takes a sparse matrix only on the left. Use matmul(b.T, a.T).T.")
    return dense_product(a, b, add, dtype=dtype)


def product_pairing(a: int, b: int, add: int) -> list[list[int | str]]:
    """For operands with these numbers of axes, a key for each axis. Equal keys are combined."""
    rows, columns = ["rows"] * (a > 1), ["columns"] * (b > 1)
    result: list[int | str] = [*range(2 - max(a, b), 0), *rows, *columns]
    return [
        [*range(2 - a, 0), *rows, "terms"],
        [*range(2 - b, 0), "terms", *columns],
        result[len(result) - add :],
    ]


def dense_product(
    a: Any, b: Any, add: Any = None, *, dtype: Any = None, route: str | None = None
) -> Any:
    """`route` names one of product_routes.ROUTES, for tests; it is taken wherever it can be."""
    is_number = type(add) in PYTHON_NUMBERS
    lead, views = gather("matmul", (a, b) if add is None or is_number else (a, b, add))
    if is_number:
        views.append(addend_array(add, views, lead))
    requested = None if dtype is None else resolve(dtype)
    job = _plan(lead.backend, route, requested, lead.library.x64, *[view.layout for view in views])
    return lead.library.run(job, lead, views)


@cached_plan
def _plan(backend: Backend, route: str | None, *description: Any) -> Job:
    direct, matrices = product_work(*description)
    return (matrices and plan_product(backend, matrices, route)) or backend.reduce(direct)


def product_work(
    dtype: DType | None, x64: bool, a: Layout, b: Layout, add: Layout | None = None
) -> tuple[Reduction, Reduction | None]:
    """The product as a plain reduction, and if it is one of matrices, as their routes take it."""
    a_shape, b_shape = a[0], b[0]
    if not a_shape or not b_shape or a_shape[-1] != b_shape[-2:][0]:
        raise ValueError(
            f"matmul() cannot multiply shapes {a_shape} and {b_shape}. The last size of the first "
            "must equal the number of rows of the second."
        )
    # Line both up as (batch, rows, terms, columns); a vector has no rows or no columns.
    has_rows, has_columns = len(a_shape) > 1, len(b_shape) > 1
    batch = broadcast_shape("matmul", a_shape[:-2], b_shape[:-2])
    rows, columns = a_shape[-2:-1], b_shape[-1:] if has_columns else ()
    if has_columns:
        a = with_axis(a, len(a_shape))
    if has_rows and has_columns:
        b = with_axis(b, len(b_shape) - 2)
    types = [a[2], b[2]]
    if add:
        check_broadcasts_to("matmul", "add=", add[0], batch + rows + columns)
        types.append(add[2])
    dtype = result_type("matmul", promote(*types), dtype, x64)
    shape = (*batch, *rows, a_shape[-1], *columns)
    direct = dense_reduction(Terms.PRODUCTS, shape, [len(batch + rows)], dtype, a, b, add)
    matrices = has_rows and has_columns and direct.outputs > 0
    return direct, _as_matrices(direct, shape, a, b, add) if matrices else None


def _as_matrices(
    direct: Reduction, shape: Shape, a: Layout, b: Layout, add: Layout | None
) -> Reduction:
    """The same reduction, with columns, rows and batch axes kept apart."""
    x, y = (
        (*steps[:-2], steps[-1])
        for steps in (broadcast_strides(a, shape), broadcast_strides(b, shape))
    )
    z, out = (
        broadcast_strides(add, direct.shape),
        contiguous_strides(direct.shape, direct.dtype.size),
    )
    columns, *others = reversed(
        [Axis(*steps) for steps in zip(direct.shape, x, y, z, out, strict=True)]
    )
    # A batch of matrices times one matrix is one taller matrix, where the strides allow.
    rows, *batch = coalesce(others) if others[0].extent > 1 else (others[0], *coalesce(others[1:]))
    return dataclasses.replace(direct, kept=(columns, rows, *(batch or [Axis(1)])))
