"""Sums of products. A complex product is a real one of twice the depth.

One factor is read as its pairs of parts. The other is copied as the 2 x 2 matrices of `with_turn`.
"""

from typing import Any

from samebits._arrays import View, describe_any, gather_any
from samebits._core.dtypes import DType
from samebits._core.layout import Layout, Shape
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Terms
from samebits._primitives.complex_forms.arithmetic import with_turn
from samebits._primitives.complex_forms.views import (
    beside,
    complex_result,
    pairs,
    real_twin,
    relabelled,
    requested,
)
from samebits._primitives.products import axis_last, check_vecdot_labels, two_vectors, vecdot_work
from samebits._primitives.registry import complex_form, plain
from samebits._primitives.shapes import as_axis, broadcast_shape, dense_reduction, with_axis


@complex_form("vecdot")
def _vecdot(x: Any, y: Any, *, axis: int = -1, dtype: Any = None) -> Any:
    (lead, views), axis = gather_any("vecdot", (x, y)), as_axis("vecdot", axis)
    check_vecdot_labels(x, y, axis)
    return _along("vecdot", lead, views, axis, dtype)


@complex_form("dot")
def _dot(x: Any, y: Any, *, dtype: Any = None) -> Any:
    return _along("dot", *two_vectors(x, y, describe_any), 0, dtype)


@complex_form("sum_products")
def _sum_products(x: Any, y: Any, axes: tuple[int, ...], *, dtype: Any = None) -> Any:
    lead, (first, second) = gather_any("vecdot", (x, y))
    shape = broadcast_shape("vecdot", first.shape, second.shape)
    kept = tuple(1 if k in axes else extent for k, extent in enumerate(shape))
    return _contract("sum_products", lead, first, second, tuple(axes), kept, dtype)


def _along(name: str, lead: View, views: list[View], axis: int, dtype: Any) -> Any:
    x, y = (view.relaid(axis_last(name, view.layout, axis)) for view in views)
    kept = _checked_shape(name, real_twin(x.layout), real_twin(y.layout))
    return _contract(name, lead, x, y, (len(kept),), kept, dtype)


@cached_plan
def _checked_shape(name: str, x: Layout, y: Layout) -> Shape:
    return vecdot_work(name, x, y, -1, None, True).shape


def _contract(name: str, lead: View, x: View, y: View, axes: Shape, kept: Shape, dtype: Any) -> Any:
    """Sums x y over these axes of the broadcast shape, or conj(x) y for vecdot."""
    rounded = complex_result(name, (x.dtype, y.dtype), requested(dtype), lead.library.x64)
    x, y = real_factors(lead, x, y, conjugates=name == "vecdot")
    job = _plan_contraction(lead.backend, x.layout, y.layout, axes, kept, rounded)
    result = lead.library.run(job, lead, (x, y))
    return result if job.dtype.is_complex else plain.astype(result, rounded)


def real_factors(lead: View, x: View, y: View, *, conjugates: bool = False) -> tuple[View, View]:
    """Real arrays with two more axes: the parts of x y, or of conj(x) y, and the terms of each."""
    if x.dtype.is_complex and y.dtype.is_complex:
        # The parts of conj(x) y are the real products of y with x and with i x.
        x = beside(with_turn(x, 0, conjugated=not conjugates), lead)
        (_, *extents), (apart, *steps), dtype = x.layout
        turned = pairs(((*extents, 2), (*steps, apart), dtype))
        return x.relaid(turned), y.relaid(pairs(_with_last_axis(y.layout)))
    if conjugates and x.dtype.is_complex:
        x = beside(plain.conjugate(x), lead)
    return _with_one_term(x), _with_one_term(y)


def _with_one_term(z: View) -> View:
    parts = pairs(z.layout) if z.dtype.is_complex else _with_last_axis(z.layout)
    return z.relaid(_with_last_axis(parts))


def _with_last_axis(layout: Layout) -> Layout:
    return with_axis(layout, len(layout[0]))


@cached_plan
def _plan_contraction(
    backend: Backend, x: Layout, y: Layout, axes: Shape, kept: Shape, dtype: DType
) -> Job:
    shape = broadcast_shape("vecdot", x[0], y[0])
    work = dense_reduction(Terms.PRODUCTS, shape, (*axes, len(shape) - 1), dtype.part, x, y)
    return relabelled(backend.reduce(work), kept, dtype if shape[-2] == 2 else dtype.part)
