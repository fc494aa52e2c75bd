"""Sums, statistics, prefix sums and scatters. The two parts are one more axis of real work."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import View, describe_any, gather_any, reshape
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._arrays.parts import as_pairs, from_pairs, is_complex, split
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, complex_for, default_type, holds, promote
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._primitives import reduction_derivatives as derivatives
from samebits._primitives.absolute import abs_derivative
from samebits._primitives.complex_forms.views import (
    NUMBERS,
    complex_result,
    number_beside,
    pairs,
    real_result,
    relabelled,
    requested,
    type_of_number,
)
from samebits._primitives.prefix_sums import plan_scan
from samebits._primitives.reductions import reduction_work
from samebits._primitives.registry import Gradients, complex_form, ops, plain
from samebits._primitives.scatter import scatter_pairing
from samebits._primitives.shapes import (
    as_axes,
    as_axis,
    check_axes,
    check_axis,
    check_broadcasts_to,
)


@complex_form("sum")
def _sum(x: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    return _reduce("sum", describe_any(x), axis, dtype, keepdims)


@complex_form("mean")
def _mean(x: Any, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    return _reduce("mean", describe_any(x), axis, dtype, keepdims)


def _reduce(name: str, x: View, axis: Any, dtype: Any, keepdims: bool) -> Any:
    rounded = complex_result(name, [x.dtype], requested(dtype), x.library.x64)
    if not x.dtype.is_complex:
        real = getattr(plain, name)(x.array, axis, dtype=rounded.part, keepdims=keepdims)
        return plain.astype(real, rounded)
    job = _plan(x.backend, name, x.layout, as_axes(name, axis), rounded, bool(keepdims))
    return x.library.run(job, x, (x,))


@cached_plan
def _plan(backend: Backend, statistic: str, x: Layout, axis: Any, dtype: DType, keeps: bool) -> Job:
    """A real result takes both parts as its terms, and a complex one keeps them apart."""
    rank = len(x[0])
    axes = check_axes(statistic.split()[0], axis, rank) + [rank] * (not dtype.is_complex)
    job = backend.reduce(reduction_work(statistic, pairs(x), tuple(axes), dtype.part, True, keeps))
    return relabelled(job, job.shape[:-1] if keeps or dtype.is_complex else job.shape, dtype)


def _conjugated(gradients: Gradients) -> Gradients:
    return {"x": lambda: ops.conjugate(gradients["x"]())}


def _of_var(g: Array, x: Any, axis: Any, ddof: float) -> Gradients:
    return _conjugated(derivatives.of_var(g, x, axis, ddof))


def _of_std(g: Array, out: Array, x: Any, axis: Any, ddof: float) -> Gradients:
    return _conjugated(derivatives.of_std(g, out, x, axis, ddof))


def _of_norm(g: Array, out: Array, x: Any, ord: float, axis: Any) -> Gradients:
    if ord == 2:
        return _conjugated(derivatives.of_norm(g, out, x, ord, axis))
    return abs_derivative(derivatives.of_norm(g, out, ops.abs(x), ord, axis)["x"](), x)


def _of_parts(
    name: str, combine: Callable[..., Any], x: Any, axis: Any, dtype: Any, **options: Any
) -> Any:
    view = describe_any(x)
    rounded = real_result(name, view, dtype)
    working, statistic = _working_type(view, rounded), getattr(plain, name)
    each = (statistic(part, axis, dtype=working, **options) for part in split(view.array))
    return combine(*each, dtype=rounded)


def _working_type(x: View, result: DType) -> DType:
    return default_type(promote(x.dtype.part, result), x.library.x64)


@complex_form("var", _of_var)
def _var(x: Any, axis: Any = None, *, dtype: Any = None, **options: Any) -> Any:
    return _of_parts("var", plain.add, x, axis, dtype, **options)


@complex_form("std", _of_std)
def _std(x: Any, axis: Any = None, *, dtype: Any = None, **options: Any) -> Any:
    return _of_parts("std", plain.hypot, x, axis, dtype, **options)


@complex_form("norm", _of_norm)
def _norm(
    x: Any, *, ord: float = 2, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Any:
    view = describe_any(x)
    rounded = real_result("norm", view, dtype)
    if ord != 2:
        sizes = sizes_for_norm(view, ord, rounded)
        return plain.norm(sizes, ord=ord, axis=axis, dtype=rounded, keepdims=keepdims)
    job = _plan(view.backend, "norm 2", view.layout, as_axes("norm", axis), rounded, bool(keepdims))
    return view.library.run(job, view, (view,))


def sizes_for_norm(x: View, ord: float, result: DType) -> Any:
    """Rounding is monotonic, so the largest of these is the norm of order inf, rounded once."""
    return plain.abs(x.array, dtype=_working_type(x, result) if ord == 1 else result)


@complex_form("cumsum")
def _cumsum(x: Any, axis: int | None = None, *, dtype: Any = None) -> Any:
    view = describe_any(x)
    rounded = complex_result("cumsum", [view.dtype], requested(dtype), view.library.x64)
    if not view.dtype.is_complex:
        return plain.astype(plain.cumsum(view.array, axis, dtype=rounded.part), rounded)
    if len(view.shape) != 1 and (axis is None or not view.shape):
        view = describe_any(reshape(view.array, (math.prod(view.shape),)))
    position = 0 if axis is None else as_axis("cumsum", axis)
    return view.library.run(_plan_scan(view.backend, view.layout, position, rounded), view, (view,))


@cached_plan
def _plan_scan(backend: Backend, x: Layout, axis: int, dtype: DType) -> Job:
    job = plan_scan(backend, pairs(x), check_axis("cumsum", axis, len(x[0])), dtype.part, True)
    return relabelled(job, x[0], dtype)


@complex_form("index_add")
def _index_add(x: Any, index: Any, values: Any, *, axis: int = 0) -> Any:
    if is_complex(index):
        raise TypeError("index_add() needs an integer index, not a complex one. Convert it first.")
    lead, views = gather_any("index_add", (x,) if type(values) in NUMBERS else (x, values))
    if len(views) == 1:
        dtype = type_of_number(values, lead.dtype, lead.library.x64)
        views.append(number_beside(values, dtype, lead))
    bins, terms = views
    axis = check_axis("index_add", as_axis("index_add", axis), len(bins.shape))
    if len(keys := np.shape(index)) == 1:
        spread = (*bins.shape[:axis], *keys, *bins.shape[axis + 1 :])
        check_broadcasts_to("index_add", "values", terms.shape, spread)
    check_labels("index_add", (x, index, values), functools.partial(scatter_pairing, axis))
    return from_pairs(plain.index_add(_as_pairs(bins), index, _as_pairs(terms), axis=axis))


def _as_pairs(x: View) -> Any:
    """A real array gets zeros as its imaginary parts."""
    if not holds(FLOAT32 if not x.library.x64 and x.dtype.is_integer else FLOAT64, x.dtype):
        # No complex type holds these integers.
        return moves_of(x.array).pad(x.array[..., None], [(0, 1)])
    return as_pairs(x.array if x.dtype.is_complex else plain.astype(x.array, complex_for(x.dtype)))
