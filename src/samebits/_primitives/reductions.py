"""Sums and statistics of one array."""

import dataclasses
import math
import numbers
from fractions import Fraction
from typing import Any

from samebits._arrays import View, describe
from samebits._core.array import ArrayLike
from samebits._core.dtypes import (
    FLOAT64,
    DType,
    holds,
    quotient_type,
    resolve,
    result_type,
    sum_type,
)
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job, default_float_mode
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.reduction import Reduction
from samebits._primitives import batching
from samebits._primitives import reduction_derivatives as derivatives
from samebits._primitives.record import primitive
from samebits._primitives.registry import plain
from samebits._primitives.shapes import AxisArgument, as_axes, check_axes, dense_reduction

_STATISTICS = {
    "sum": (Terms.VALUES, Finish.SUM),
    "mean": (Terms.VALUES, Finish.MEAN),
    "var": (Terms.MOMENTS, Finish.VARIANCE),
    "std": (Terms.MOMENTS, Finish.DEVIATION),
    "norm 1": (Terms.MAGNITUDES, Finish.SUM),
    "norm 2": (Terms.SQUARES, Finish.ROOT),
    "norm inf": (Terms.LARGEST, Finish.SUM),
}
_NORMS = {1: "norm 1", 2: "norm 2", math.inf: "norm inf"}


@primitive(derivatives.of_sum, batching.reduction)
def sum(
    x: ArrayLike, axis: AxisArgument = None, *, dtype: Any = None, keepdims: bool = False
) -> Any:
    """Add the elements exactly, then round once to the nearest value of `dtype` (x's by default).

    Order, layout, thread count and device never change the bits. Only the final rounding can
    overflow. Any NaN, or infinities of both signs, gives NaN. Integer sums wrap.

    >>> float(sum([2.0**53, 1.0, -(2.0**53)]))  # numpy.sum gives 0.0
    1.0
    """
    return _reduce("sum", describe(x), axis, dtype, keepdims)


@primitive(derivatives.of_mean, batching.reduction)
def mean(
    x: ArrayLike, axis: AxisArgument = None, *, dtype: Any = None, keepdims: bool = False
) -> Any:
    """The exact sum over the count, rounded once. The mean of nothing is NaN."""
    return _reduce("mean", describe(x), axis, dtype, keepdims)


@primitive(derivatives.of_var, batching.reduction)
def var(
    x: ArrayLike,
    axis: AxisArgument = None,
    *,
    ddof: float = 0,
    dtype: Any = None,
    keepdims: bool = False,
) -> Any:
    """The exact sum of squared deviations from the exact mean, over n - ddof, rounded once.

    It is NaN if an element is not finite, or if n <= ddof.
    """
    return _reduce("var", describe(x), axis, dtype, keepdims, _check_ddof("var", ddof))


@primitive(derivatives.of_std, batching.reduction)
def std(
    x: ArrayLike,
    axis: AxisArgument = None,
    *,
    ddof: float = 0,
    dtype: Any = None,
    keepdims: bool = False,
) -> Any:
    """The square root of the exact variance, rounded once. See `var`."""
    return _reduce("std", describe(x), axis, dtype, keepdims, _check_ddof("std", ddof))


@primitive(derivatives.of_norm, batching.reduction)
def norm(
    x: ArrayLike,
    *,
    ord: float = 2,
    axis: AxisArgument = None,
    dtype: Any = None,
    keepdims: bool = False,
) -> Any:
    """The vector norm of order 1, 2 or inf over the given axes, rounded once.

    No square overflows or underflows on the way. A matrix counts as one long vector.
    """
    return _reduce(*norm_operand(x, ord, dtype), axis, dtype, keepdims)


def norm_operand(x: Any, ord: float, dtype: Any) -> tuple[str, View]:
    """The name of a norm, and the array to apply it to."""
    statistic = _NORMS.get(ord) if isinstance(ord, numbers.Real) else None
    if statistic is None:
        raise ValueError(f"norm() is a vector norm, with ord 1, 2 or inf, not {ord!r}.")
    view = describe(x)
    if ord == math.inf and not holds(FLOAT64, view.dtype):
        # The maximum is taken in float64. Rounding is monotonic, so long integers can round first.
        requested = None if dtype is None else resolve(dtype)
        view = describe(plain.astype(x, result_type("norm", FLOAT64, requested, view.library.x64)))
    return statistic, view


def _check_ddof(name: str, ddof: Any) -> float:
    if type(ddof) is int:
        return ddof
    if not isinstance(ddof, numbers.Real):
        raise TypeError(f"{name}() needs a number for ddof, not {ddof!r}.")
    if not math.isfinite(ddof):
        raise ValueError(f"{name}() needs a finite ddof, not {ddof!r}.")
    return float(ddof)


def _reduce(
    statistic: str, x: View, axis: AxisArgument, dtype: Any, keepdims: bool, ddof: float = 0
) -> Any:
    job = plan_reduction(
        x.backend,
        statistic,
        x.layout,
        as_axes(statistic, axis),
        None if dtype is None else resolve(dtype),
        x.library.x64,
        bool(keepdims),
        ddof,
    )
    return x.library.run(job, x, (x,))


@cached_plan
def plan_reduction(backend: Backend, *description: Any) -> Job:
    return backend.reduce(reduction_work(*description))


def reduction_work(
    statistic: str,
    x: Layout,
    axis: int | tuple[int, ...] | None,
    dtype: DType | None,
    x64: bool,
    keepdims: bool = False,
    ddof: float = 0,
) -> Reduction:
    name = statistic.split()[0]
    terms, finish = _STATISTICS[statistic]
    shape = x[0]
    summed = check_axes(name, axis, len(shape))
    natural = sum_type(x[2]) if statistic == "sum" else quotient_type(x[2])
    divisor = _divisor(name, math.prod(shape[k] for k in summed), ddof)
    dtype = result_type(name, natural, dtype, x64)
    work = dense_reduction(terms, shape, summed, dtype, x, finish=finish, divisor=divisor)
    if keepdims:
        kept_shape = tuple(1 if k in summed else extent for k, extent in enumerate(shape))
        work = dataclasses.replace(work, shape=kept_shape)
    return work


def _divisor(name: str, count: int, ddof: float) -> float:
    with default_float_mode():
        exact = count - Fraction(ddof)
        if count == 0 or exact <= 0:
            return 0.0
        if exact > 2**53 or Fraction(float(exact)) != exact:
            raise ValueError(
                f"{name}() needs n - ddof to be exact in float64, and {count} - {ddof!r} is not. "
                "Use a whole number for ddof, or a short binary fraction such as 0.5 or 1.5."
            )
        return float(exact)
