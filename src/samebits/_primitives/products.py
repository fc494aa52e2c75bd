"""Sums of products of dense arrays."""

import dataclasses
from collections.abc import Callable
from typing import Any

from samebits._arrays import View, describe, gather
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import DType, promote, resolve, result_type
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction
from samebits._primitives import batching
from samebits._primitives.fitting import conjugated, product_to, products_derivative
from samebits._primitives.record import primitive
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import as_axis, broadcast_shape, check_axis, dense_reduction


def _vecdot_derivative(g: Array, x: Any, y: Any, axis: int, dtypes: Any) -> Gradients:
    xp = moves_of(g).xp

    def of(own: Any, other: Any, dtype: Any) -> Any:
        own, other = (moves_of(z).xp.moveaxis(z, axis, -1) for z in (own, other))
        spread = xp.broadcast_to(g[..., None], (*g.shape, own.shape[-1]))
        return xp.moveaxis(product_to(spread, other, tuple(own.shape), dtype), -1, axis)

    return {"x": lambda: of(x, y, dtypes["x"]), "y": lambda: of(y, x, dtypes["y"])}


def _conjugating_derivative(g: Array, x: Any, y: Any, axis: int, dtypes: Any) -> Gradients:
    gradients = _vecdot_derivative(g, conjugated(x), y, axis, dtypes)
    return {**gradients, "x": lambda: conjugated(gradients["x"]())}


@primitive(_conjugating_derivative, batching.vecdot)
def vecdot(x: ArrayLike, y: ArrayLike, *, axis: int = -1, dtype: Any = None) -> Any:
    """The exact sum of x * y along an axis, rounded once. The other axes broadcast.

    No product is rounded, and a finite product never counts as infinite. As in NumPy, a complex x
    is conjugated.
    """
    lead, views = gather("vecdot", (x, y))
    axis = as_axis("vecdot", axis)
    check_vecdot_labels(x, y, axis)
    return _run("vecdot", lead, views, axis, dtype)


def _plain_vecdot(x: Any, y: Any, **options: Any) -> Any:
    return vecdot(conjugated(x), y, **options)


def check_vecdot_labels(x: Any, y: Any, axis: int) -> None:
    check_labels("vecdot", (x, y), lambda *ranks: [_vecdot_keys(rank, axis) for rank in ranks])


def _vecdot_keys(rank: int, axis: int) -> list[int]:
    keys = list(range(1 - rank, 0))
    keys.insert(check_axis("vecdot", axis, rank), 0)
    return keys


@primitive(
    lambda g, x, y, dtypes: _vecdot_derivative(g, x, y, 0, dtypes),
    lambda _, **operands: batching.vecdot(_plain_vecdot, axis=0, **operands),
)
def dot(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """The exact inner product of two 1-D arrays, rounded once. Neither is conjugated.

    >>> float(dot([1e200, 1.0, 1e200], [1e200, 3.0, -1e200]))  # numpy.dot overflows
    3.0
    """
    return _run("dot", *two_vectors(x, y), 0, dtype)


def two_vectors(
    x: Any, y: Any, describe: Callable[[Any], View] = describe
) -> tuple[View, list[View]]:
    lead, views = gather("dot", (x, y), describe)
    if len(views[0].layout[0]) != 1 or len(views[1].layout[0]) != 1:
        raise ValueError(
            f"dot() takes two 1-D arrays, not shapes {views[0].shape} and {views[1].shape}. "
            "Use vecdot for batches of vectors, or matmul for matrices."
        )
    check_labels("dot", (x, y))
    return lead, views


def _run(name: str, lead: View, views: list[View], axis: int, dtype: Any) -> Any:
    x, y = views
    requested = None if dtype is None else resolve(dtype)
    job = plan_vecdot(lead.backend, name, x.layout, y.layout, axis, requested, lead.library.x64)
    return lead.library.run(job, lead, views)


def axis_last(name: str, layout: Layout, axis: int) -> Layout:
    shape, strides, dtype = layout
    k = check_axis(name, axis, len(shape))
    return (
        (*shape[:k], *shape[k + 1 :], shape[k]),
        (*strides[:k], *strides[k + 1 :], strides[k]),
        dtype,
    )


@cached_plan
def plan_vecdot(backend: Backend, *description: Any) -> Job:
    return backend.reduce(vecdot_work(*description))


def vecdot_work(
    name: str, x: Layout, y: Layout, axis: int, dtype: DType | None, x64: bool
) -> Reduction:
    x, y = axis_last(name, x, axis), axis_last(name, y, axis)
    if x[0][-1] != y[0][-1]:
        raise ValueError(f"{name}() needs vectors of one length, not {x[0][-1]} and {y[0][-1]}.")
    shape = (*broadcast_shape(name, x[0][:-1], y[0][:-1]), x[0][-1])
    dtype = result_type(name, promote(x[2], y[2]), dtype, x64)
    return dense_reduction(Terms.PRODUCTS, shape, [len(shape) - 1], dtype, x, y)


@primitive(products_derivative, batching.sum_products, is_public=False)
def sum_products(x: ArrayLike, y: ArrayLike, axes: tuple[int, ...], *, dtype: Any = None) -> Any:
    """Like vecdot, over several axes of the broadcast shape, which are kept with size 1."""
    lead, views = gather("vecdot", (x, y))
    requested = None if dtype is None else resolve(dtype)
    job = plan_sum_products(
        lead.backend, views[0].layout, views[1].layout, axes, requested, lead.library.x64
    )
    return lead.library.run(job, lead, views)


@cached_plan
def plan_sum_products(
    backend: Backend, x: Layout, y: Layout, axes: tuple[int, ...], dtype: DType | None, x64: bool
) -> Job:
    shape = broadcast_shape("vecdot", x[0], y[0])
    dtype = result_type("vecdot", promote(x[2], y[2]), dtype, x64)
    work = dense_reduction(Terms.PRODUCTS, shape, axes, dtype, x, y)
    kept = tuple(1 if k in axes else extent for k, extent in enumerate(shape))
    return backend.reduce(dataclasses.replace(work, shape=kept))
