"""Cuts elementwise work into slabs and tasks, for _kernels/cpu/slabs.h."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits._core.layout import Shape, ceil_div, round_up
from samebits._core.schema import Fields, constant
from samebits._plans.cpu.job import tasks_for_slow, threads_for

SLAB_ELEMENTS = constant("cpu/slabs.h", "kSlabElements")
CACHE_LINE = 64
TRANSPOSED_ROWS = 32


class Walk(NamedTuple):
    axes: list[Shape]  # at least two; each is an extent, the operands' strides and the result's
    columns: int  # the most that a slab has along the first axis
    rows: int  # and along the second
    slabs: int
    share: int  # slabs in a task
    threads: int

    @property
    def tasks(self) -> int:
        return ceil_div(self.slabs, self.share)

    @property
    def fields(self) -> Fields:
        return {
            "columns": self.columns,
            "rows": self.rows,
            "count": self.slabs,
            "share": self.share,
        }


def walk_of(axes: Sequence[Shape], cost: int, room: int = SLAB_ELEMENTS) -> Walk:
    """The axes are not empty, and come in the order of the result's memory, fastest first.

    An element takes as long as adding `cost` terms. `room` is a multiple of 16 elements.
    """
    first, *others = axes
    others = others or [(1,) + (0,) * (len(first) - 1)]
    crossing = _crossing_axis(first, others)
    second = others.pop(_long_axis(first, others) if crossing is None else crossing)
    rows = 1 if crossing is None else min(second[0], TRANSPOSED_ROWS, room // 16)
    columns = _even_piece(first[0], room // rows // 16 * 16)
    rows = _even_piece(second[0], room // columns)
    planes = math.prod(axis[0] for axis in others)
    slabs = ceil_div(first[0], columns) * ceil_div(second[0], rows) * planes
    count = first[0] * second[0] * planes
    share = ceil_div(slabs, tasks_for_slow(count, count * cost))
    return Walk([first, second, *others], columns, rows, slabs, share, threads_for(count * cost))


def _crossing_axis(first: Shape, others: list[Shape]) -> int | None:
    """An axis along which some operand lies closer together than along the first."""
    for k in range(1, len(first) - 1):
        steps = [abs(axis[k]) or math.inf for axis in others]
        if min(steps) < min(abs(first[k]), CACHE_LINE):
            return steps.index(min(steps))
    return None


def _long_axis(first: Shape, others: list[Shape]) -> int:
    """The first axis that makes a slab worth its overhead."""
    return max(range(len(others)), key=lambda k: min(first[0] * others[k][0], 64))


def _even_piece(extent: int, most: int) -> int:
    """So that the last piece is not a sliver, and the others are whole vectors."""
    return min(round_up(ceil_div(extent, ceil_div(extent, most)), 16), most, extent)
