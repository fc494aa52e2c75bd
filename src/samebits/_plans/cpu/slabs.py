"""Cuts elementwise work into slabs and tasks, for _kernels/cpu/slabs.h."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits._core.layout import Shape, ceil_div, round_up
from samebits._core.schema import Fields, constant
from samebits._plans.cpu.job import tasks_for_slow, threads_for

SLAB_ELEMENTS = constant("cpu/slabs.h", "kSlabElements")
CACHE_LINE = 64
CROSSED_SIDE = 16  # where an operand lies across the result, each gets stretches at least this long


class Walk(NamedTuple):
    axes: list[Shape]  # at least three; each is an extent, the operands' strides and the result's
    sides: list[int]  # a slab's most columns, rows and planes, along the first three
    slabs: int
    share: int  # slabs in a task
    threads: int

    @property
    def tasks(self) -> int:
        return ceil_div(self.slabs, self.share)

    @property
    def fields(self) -> Fields:
        sides = dict(zip(("columns", "rows", "planes"), self.sides, strict=True))
        return {**sides, "count": self.slabs, "share": self.share}


def walk_of(given: Sequence[Shape], cost: int, room: int = SLAB_ELEMENTS) -> Walk:
    """The axes are not empty, and come in the order of the result's memory, fastest first.

    An element takes as long as adding `cost` terms. A slab has at most `room` elements.
    """
    axes = [*given, *[(1,) + (0,) * (len(given[0]) - 1)] * (3 - len(given))]
    crossing = _crossing_axes(given)
    axes = [axes[k] for k in dict.fromkeys([0, *crossing, *range(len(axes))])]
    sides = [1, 1, 1]

    def grow(k: int, most: int) -> None:
        most = min(most, room * sides[k] // math.prod(sides))
        sides[k] = max(sides[k], _even_piece(axes[k][0], max(most, 1)))

    if crossing:
        grow(0, CROSSED_SIDE)
        grow(1, CROSSED_SIDE)
        grow(2, CROSSED_SIDE // sides[len(crossing) - 1])
    for k in range(3):
        grow(k, room)
    extents = [axis[0] for axis in axes]
    slabs = math.prod(map(ceil_div, extents, sides)) * math.prod(extents[3:])
    count = math.prod(extents)
    share = ceil_div(slabs, tasks_for_slow(count, count * cost))
    return Walk(axes, sides, slabs, share, threads_for(count * cost))


def _crossing_axes(axes: Sequence[Shape]) -> list[int]:
    """One or two axes, after the first, that follow the cache lines of an operand that lies in
    another order than the result.
    """
    for operand in range(1, len(axes[0]) - 1) if len(axes) > 1 else ():
        steps = {k: abs(axis[operand]) for k, axis in enumerate(axes) if axis[operand]}
        order = sorted(steps, key=steps.__getitem__)
        if any(steps[k] < CACHE_LINE and k != own for k, own in zip(order, steps, strict=True)):
            later = [k for k in order if k]
            is_short = axes[later[0]][0] * steps[later[0]] < CACHE_LINE
            return later[: 1 + is_short]
    return []


def _even_piece(extent: int, most: int) -> int:
    """So that the last piece is not a sliver, and the others are whole vectors."""
    if extent <= most or most < 16:
        return min(extent, most)
    return round_up(ceil_div(extent, ceil_div(extent, most // 16 * 16)), 16)
