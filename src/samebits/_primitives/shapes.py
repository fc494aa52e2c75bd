"""Axis and shape arguments, and the reduction that they describe."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from samebits._core.dtypes import DType
from samebits._core.layout import (
    Axis,
    Layout,
    Shape,
    broadcast_strides,
    contiguous_strides,
    in_memory_order,
    lead_with_long_axis,
)
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction

AxisArgument = int | Sequence[int] | None


def as_axis(name: str, axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"{name}() needs an integer axis, not {axis!r}.")
    return operator.index(axis)


def as_axes(name: str, axis: Any) -> int | tuple[int, ...] | None:
    """The argument in a form that can key a plan."""
    if axis is None or type(axis) is int:
        return axis
    if isinstance(axis, tuple | list):
        return tuple(as_axis(name, one) for one in axis)
    return as_axis(name, axis)


def check_axis(name: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, f"{name}()")
    return axis % rank


def check_axes(name: str, axis: int | tuple[int, ...] | None, rank: int) -> list[int]:
    if axis is None:
        return list(range(rank))
    axes = [check_axis(name, one, rank) for one in (axis if isinstance(axis, tuple) else (axis,))]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}() got axis={axis}, which names an axis twice. Name each once.")
    return axes


def broadcast_shape(name: str, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(distinct := set(extents) - {1}) > 1:
            raise ValueError(
                f"{name}() cannot broadcast shapes {' and '.join(map(str, shapes))}. "
                "Counting from the last axis, sizes must be equal or 1."
            )
        result.append(distinct.pop() if distinct else 1)
    return tuple(result)


def check_broadcasts_to(name: str, what: str, shape: Shape, target: Shape) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(
            f"{name}() needs {what} of shape {target}, or one that broadcasts to it, not {shape}."
        )


def with_axis(layout: Layout, position: int) -> Layout:
    """The same array with a new axis of size 1."""
    shape, strides, dtype = layout
    return (
        (*shape[:position], 1, *shape[position:]),
        (*strides[:position], 0, *strides[position:]),
        dtype,
    )


def dense_reduction(
    terms: Terms,
    shape: Shape,
    summed: Collection[int],
    dtype: DType,
    x: Layout,
    y: Layout | None = None,
    addend: Layout | None = None,
    *,
    item_size: int = 0,
    **fields: Any,
) -> Reduction:
    """Sum operands that broadcast to `shape` over some of its axes, which the result drops.

    The addend broadcasts to the result. `item_size` is for results larger than one element.
    """
    kept = [k for k in range(len(shape)) if k not in summed]
    result_shape = tuple(shape[k] for k in kept)
    x_strides, y_strides = broadcast_strides(x, shape), broadcast_strides(y, shape)
    outputs = zip(
        kept,
        broadcast_strides(addend, result_shape),
        contiguous_strides(result_shape, item_size or dtype.size),
        strict=True,
    )
    runs = in_memory_order(Axis(shape[k], x_strides[k], y_strides[k]) for k in summed)
    return Reduction(
        result_shape,
        dtype,
        in_memory_order(
            Axis(shape[k], x_strides[k], y_strides[k], z, out) for k, z, out in outputs
        ),
        lead_with_long_axis(runs, 8),
        terms,
        x[2],
        (y or x)[2],
        addend_type=addend[2] if addend else None,
        **fields,
    )
