"""Sums of an array that is cut over the ranks along the axes being summed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe, describe_any, reshape
from samebits._arrays.labels import labels_of
from samebits._arrays.parts import as_pairs, from_pairs
from samebits._core.dtypes import DType, resolve
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.reduction import Reduction
from samebits._primitives import plain
from samebits._primitives.complex_forms.sums import sizes_for_norm
from samebits._primitives.complex_forms.views import complex_result, real_result, requested
from samebits._primitives.products import two_vectors, vecdot_work
from samebits._primitives.reductions import norm_operand, reduction_work
from samebits._primitives.shapes import AxisArgument, as_axes, check_axes
from samebits.distributed._copies import take
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import failing_together, label_facts
from samebits.distributed._ladder import total
from samebits.distributed._matmul import complex_total, involves_complex
from samebits.distributed._share import Picked, Share, plan_first_pass


def sum(
    x: Any, axis: AxisArgument = None, *, group: Any, dtype: Any = None, keepdims: bool = False
) -> Any:
    """`samebits.sum` of all the ranks' shards together: exact, and rounded once.

    Shards may have any size along the summed axes, zero included, and must agree along the others.
    """
    return total(link_of(group), "sum", lambda: _sum_share("sum", x, axis, dtype, keepdims))


def mean(
    x: Any, axis: AxisArgument = None, *, group: Any, dtype: Any = None, keepdims: bool = False
) -> Any:
    """The exact sum of all shards over the count of all their terms, rounded once. See `sum`."""
    return total(link_of(group), "mean", lambda: _sum_share("mean", x, axis, dtype, keepdims))


def norm(
    x: Any,
    *,
    group: Any,
    ord: float = 2,
    axis: AxisArgument = None,
    dtype: Any = None,
    keepdims: bool = False,
) -> Any:
    """The vector norm of order 1, 2 or inf of all shards together, rounded once. See `sum`."""
    return total(link_of(group), "norm", lambda: _any_norm_share(x, ord, axis, dtype, keepdims))


def dot(x: Any, y: Any, *, group: Any, dtype: Any = None) -> Any:
    """The exact inner product of two 1-D arrays that are cut over the ranks alike, rounded once."""
    link = link_of(group)
    with failing_together(link, "dot"):
        if involves_complex(x, y, dtype=dtype):
            left, right = two_vectors(x, y, describe_any)[1]
            return complex_total(link, "dot", left, right, None, dtype)
    return total(link, "dot", lambda: dot_share(x, y, dtype))


def _sum_share(name: str, x: Any, axis: AxisArgument, dtype: Any, keepdims: bool) -> Share:
    view = describe_any(x)
    if not involves_complex(view, dtype=dtype):
        return _share(name, view, axis, dtype, keepdims, x)
    rounded = complex_result(name, [view.dtype], requested(dtype), view.library.x64)
    axes = tuple(check_axes(name, as_axes(name, axis), len(view.shape)))
    terms, finish = as_reals(view, rounded)
    share = _share(name, terms, axes, rounded.part, keepdims, x)
    return _with_types(share._replace(finish=finish), view, rounded)


def _any_norm_share(x: Any, ord: float, axis: AxisArgument, dtype: Any, keepdims: bool) -> Share:
    view = describe_any(x)
    if not view.dtype.is_complex:
        return _share(*norm_operand(view, ord, dtype), axis, dtype, keepdims, x)
    rounded, rank = real_result("norm", view, dtype), len(view.shape)
    axes = check_axes("norm", as_axes("norm", axis), rank)
    terms = as_pairs(view.array) if ord == 2 else sizes_for_norm(view, ord, rounded)
    summed = (*axes, *[rank] * (ord == 2))
    share = _share(*norm_operand(terms, ord, rounded), summed, rounded, keepdims, x)
    if keepdims:
        share = share._replace(finish=lambda result: reshape(result, result.shape[:rank]))
    return _with_types(share, view, rounded)


def as_reals(x: View, result: DType) -> tuple[View, Callable[[Any], Any]]:
    """Real terms of a complex sum, and what makes the complex result of theirs."""
    if x.dtype.is_complex:
        return describe(as_pairs(x.array)), from_pairs
    return x, lambda real: plain.astype(real, result)


def _with_types(share: Share, x: View, result: DType) -> Share:
    return share._replace(facts=share.facts | {"x's dtype": x.dtype, "the result's dtype": result})


def _share(
    formula: str,
    x: View,
    axis: AxisArgument,
    dtype: Any,
    keepdims: bool,
    given: Any,
    x64: bool = False,
) -> Share:
    name, rank = formula.split()[0], len(x.shape)
    axes = as_axes(name, axis)
    wanted = None if dtype is None else resolve(dtype)
    description = formula, x.layout, axes, wanted, x64 or x.library.x64, bool(keepdims)
    work, job = _plan(x.backend, reduction_work, *description)
    summed = sorted(check_axes(name, axes, rank))
    kept = tuple(k for k in range(rank) if k not in summed)

    def terms_at(places: HostArray) -> Picked:
        if not kept:
            return Picked([x], rank)
        index = np.unravel_index(places, [x.shape[k] for k in kept])
        return Picked([take(x.array, index, kept)], len(summed))

    facts = {"the formula": formula, "the summed axes": tuple(summed) if kept else "all"}
    facts |= label_facts("x", labels_of(given), cut=summed)
    return Share(work, job, x, [x], facts, lambda: work.length, terms_at)


def norm_share(x: Any, dtype: Any) -> Share:
    """For a result that stays on the host, where every type exists."""
    return _share("norm 2", describe(x), None, dtype, keepdims=False, given=x, x64=True)


def dot_share(x: Any, y: Any, dtype: Any, x64: bool = False) -> Share:
    lead, views = two_vectors(x, y)
    wanted = None if dtype is None else resolve(dtype)
    description = "dot", views[0].layout, views[1].layout, 0, wanted, x64 or lead.library.x64
    work, job = _plan(lead.backend, vecdot_work, *description)
    return Share(work, job, lead, views, {}, lambda: work.length, lambda _: Picked(views, 1))


@cached_plan
def _plan(
    backend: Backend, work_of: Callable[..., Reduction], *description: Any
) -> tuple[Reduction, Job]:
    work = work_of(*description)
    return work, plan_first_pass(backend.reduce, work)
