"""Prefix sums."""

import math
from typing import Any

from samebits._arrays import describe
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import DType, resolve, result_type, sum_type
from samebits._core.layout import Axis, Layout, contiguous_strides, in_memory_order
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction
from samebits._primitives import batching
from samebits._primitives.fitting import gradient_type
from samebits._primitives.record import primitive
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import as_axis, check_axis


def _derivative(g: Array, shapes: Any, dtypes: Any, axis: int | None) -> Gradients:
    flip, along, dtype = moves_of(g).xp.flip, axis or 0, gradient_type(dtypes["x"], g)
    return {
        "x": lambda: flip(cumsum(flip(g, (along,)), along, dtype=dtype), (along,)).reshape(
            shapes["x"]
        )
    }


@primitive(_derivative, batching.cumsum)
def cumsum(x: ArrayLike, axis: int | None = None, *, dtype: Any = None) -> Any:
    """Every prefix sum along an axis (of the flattened array by default), each rounded once.

    So prefix sums of non-negative numbers never decrease, and the last one equals `sum`.
    """
    view = describe(x)
    if len(view.shape) != 1 and (axis is None or not view.shape):
        view = describe(view.library.reshape(view.array, (math.prod(view.shape),)))
    position = 0 if axis is None else as_axis("cumsum", axis)
    requested = None if dtype is None else resolve(dtype)
    job = plan_scan(view.backend, view.layout, position, requested, view.library.x64)
    return view.library.run(job, view, (view,))


@cached_plan
def plan_scan(backend: Backend, x: Layout, axis: int, dtype: DType | None, x64: bool) -> Job:
    shape, strides, x_type = x
    axis = check_axis("cumsum", axis, len(shape))
    dtype = result_type("cumsum", sum_type(x_type), dtype, x64)
    steps = zip(shape, strides, contiguous_strides(shape, dtype.size), strict=True)
    axes = [Axis(extent, stride, out=out) for extent, stride, out in steps]
    line = axes.pop(axis)
    return backend.scan(
        Reduction(shape, dtype, in_memory_order(axes), (line,), Terms.VALUES, x_type, x_type)
    )
