"""Sums of an array that is cut over the ranks along the axes being summed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe
from samebits._arrays.labels import labels_of
from samebits._core.dtypes import resolve
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.reduction import Reduction
from samebits._primitives.products import two_vectors, vecdot_work
from samebits._primitives.reductions import norm_operand, reduction_work
from samebits._primitives.shapes import AxisArgument, as_axes, check_axes
from samebits.distributed._copies import take
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import label_facts
from samebits.distributed._ladder import total
from samebits.distributed._share import Picked, Share, plan_first_pass


def sum(
    x: Any, axis: AxisArgument = None, *, group: Any, dtype: Any = None, keepdims: bool = False
) -> Any:
    """`samebits.sum` of all the ranks' shards together: exact, and rounded once.

    Shards may have any size along the summed axes, zero included, and must agree along the others.
    """
    return total(
        link_of(group), "sum", lambda: _share("sum", describe(x), axis, dtype, keepdims, x)
    )


def mean(
    x: Any, axis: AxisArgument = None, *, group: Any, dtype: Any = None, keepdims: bool = False
) -> Any:
    """The exact sum of all shards over the count of all their terms, rounded once. See `sum`."""
    return total(
        link_of(group), "mean", lambda: _share("mean", describe(x), axis, dtype, keepdims, x)
    )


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
    return total(
        link_of(group),
        "norm",
        lambda: _share(*norm_operand(x, ord, dtype), axis, dtype, keepdims, x),
    )


def dot(x: Any, y: Any, *, group: Any, dtype: Any = None) -> Any:
    """The exact inner product of two 1-D arrays that are cut over the ranks alike, rounded once."""
    return total(link_of(group), "dot", lambda: dot_share(x, y, dtype))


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
    requested = None if dtype is None else resolve(dtype)
    description = formula, x.layout, axes, requested, x64 or x.library.x64, bool(keepdims)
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
    requested = None if dtype is None else resolve(dtype)
    description = "dot", views[0].layout, views[1].layout, 0, requested, x64 or lead.library.x64
    work, job = _plan(lead.backend, vecdot_work, *description)
    return Share(work, job, lead, views, {}, lambda: work.length, lambda _: Picked(views, 1))


@cached_plan
def _plan(
    backend: Backend, work_of: Callable[..., Reduction], *description: Any
) -> tuple[Reduction, Job]:
    work = work_of(*description)
    return work, plan_first_pass(backend.reduce, work)
