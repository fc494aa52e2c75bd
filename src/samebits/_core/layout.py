"""Shapes and byte strides, reduced to the few axes that a kernel walks."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.schema import Fields, constant

MAX_AXES = constant("jobs/layout.h", "kMaxAxes")

Shape = tuple[int, ...]
Layout = tuple[Shape, Shape, DType]  # shape, byte strides, type: all that a plan knows of an array


class Axis(NamedTuple):
    """An extent, and the byte strides of up to three inputs and the output."""

    extent: int
    x: int = 0
    y: int = 0
    z: int = 0
    out: int = 0

    @property
    def reach(self) -> int:
        """How far one step moves through the terms."""
        return abs(self.x) + abs(self.y)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def contiguous_strides(shape: Sequence[int], item_size: int) -> Shape:
    return tuple(item_size * math.prod(shape[k + 1 :]) for k in range(len(shape)))


def broadcast_strides(layout: Layout | None, shape: Shape) -> Shape:
    """The strides of an operand that broadcasts to `shape`; zeros if there is no operand."""
    own_shape, strides = layout[:2] if layout else ((), ())
    own = (0 if extent == 1 else stride for extent, stride in zip(own_shape, strides, strict=True))
    return (0,) * (len(shape) - len(own_shape)) + tuple(own)


def coalesce(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Join neighbours (fastest first) that every operand steps through evenly. Never empty."""
    joined: list[Axis] = []
    for axis in axes:
        if axis.extent == 0:
            return (Axis(0),)
        if axis.extent == 1:
            continue
        if joined and axis[1:] == tuple(joined[-1].extent * step for step in joined[-1][1:]):
            joined[-1] = joined[-1]._replace(extent=joined[-1].extent * axis.extent)
        else:
            joined.append(axis)
    return tuple(joined) or (Axis(1),)


def in_memory_order(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return coalesce(sorted(axes, key=lambda axis: (axis.reach, axis.out)))


def lead_with_long_axis(axes: tuple[Axis, ...], enough: int) -> tuple[Axis, ...]:
    """Inner loops run along the first axis, so swap a short one for the first long one."""
    first = max(range(len(axes)), key=lambda k: min(axes[k].extent, enough))
    return (axes[first], *axes[:first], *axes[first + 1 :])


def axis_fields(axes: Sequence[Axis]) -> list[Fields]:
    if len(axes) > MAX_AXES:
        raise ValueError(
            f"These strides leave {len(axes)} separate axes, and samebits handles {MAX_AXES}. "
            "Make the arrays contiguous first."
        )
    return [
        {"extent": extent, "stride": {"x": x, "y": y, "z": z, "out": out}}
        for extent, x, y, z, out in axes
    ]


class Workspace:
    """Hands out aligned byte offsets into one allocation."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, size: int) -> int:
        offset = round_up(self.size, 128)
        self.size = offset + size
        return offset
