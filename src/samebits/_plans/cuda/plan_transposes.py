"""Copies operands that lie across their result into its order, before an elementwise kernel."""

import math
from collections.abc import Callable, Sequence

from samebits._core.dtypes import DType
from samebits._core.layout import Axis, Workspace, axis_fields, ceil_div, clamp, size_of
from samebits._core.schema import Struct, constant
from samebits._native import OUT, WORK, Plan, rebind, sequence
from samebits._plans.base import Job, Work
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, Planner
from samebits._plans.work.fusion import Line, joined

TILE_BITS = constant("cuda/transpose.cu", "kTileBits")
SECTOR = 32  # bytes that a GPU reads at once
LEAST_ELEMENTS = 1 << 17  # fewer stay in the cache, and do not repay another launch
LEAST_ON_TRIAL = 1 << 12  # so that the quick rows can be small


class TransposePlanner(Planner):
    def _after_transposes(
        self,
        work: Work,
        types: Sequence[DType],
        lines: tuple[Line, ...],
        plan: Callable[[tuple[Line, ...]], Job],
    ) -> Job:
        """`plan` gets the lines that walk the copies, and must need no workspace itself."""
        least = LEAST_ON_TRIAL if self._on_trial else LEAST_ELEMENTS
        if math.prod(work.shape) < least:
            return plan(lines)
        space, copies, places = Workspace(), [], []
        for k, dtype in enumerate(types):
            axes = _dense_copy(lines, k, dtype.size)
            own = [axis for axis in axes if axis.x]
            if size_of(own) < least or not axes[0].x or not (crossing := _crossing(own)):
                continue
            at = space.take(size_of(own) * dtype.size)
            ordered = [own[0], own[crossing], *own[1:crossing], *own[crossing + 1 :]]
            copies.append(rebind(self._transpose(work, ordered), [(0, k, 0), (OUT, WORK, at)]))
            places.append((k, WORK, at))
            lines = tuple(
                Line(extent, (*strides[:k], axis.out, *strides[k + 1 :]))
                for (extent, strides), axis in zip(lines, axes, strict=True)
            )
        if not copies:
            return plan(lines)
        last = rebind(plan(joined(lines)).plan, places)
        return Job(self, work, sequence([*copies, last]), space.size)

    def _transpose(self, work: Work, axes: list[Axis]) -> Plan:
        """A tile has 2^column_bits columns, and `across` by `down` tiles cover two axes."""
        columns, rows = axes[0].extent, axes[1].extent
        column_bits = clamp(TILE_BITS - (rows - 1).bit_length(), 6, TILE_BITS)
        column_bits = min(column_bits, (columns - 1).bit_length())
        across = ceil_div(columns, 1 << column_bits)
        down = ceil_div(rows, 1 << TILE_BITS - column_bits)
        parameters = Struct("cuda/transpose.cu", "Transposition").pack(
            size=axes[0].out,
            column_bits=column_bits,
            across=across,
            down=down,
            rank=len(axes),
            axes=axis_fields(axes),
        )
        kernel = self.modules.function(Module("transpose"), "transpose")
        grid = across * down * size_of(axes[2:])
        return self._job(work, [Launch(kernel, grid, BLOCK, parameters)]).plan


def _dense_copy(lines: Sequence[Line], operand: int, size: int) -> list[Axis]:
    """From the operand to a copy without gaps, which is broadcast wherever the operand is."""
    axes = []
    for extent, strides in lines:
        axes.append(Axis(extent, strides[operand], out=size if strides[operand] else 0))
        size *= extent if strides[operand] else 1
    return axes


def _crossing(axes: list[Axis]) -> int:
    """The axis that follows the source's sectors, where tiles on it would pay, or else 0."""
    first = axes[0]
    nearest = min(range(len(axes)), key=lambda k: abs(axes[k].x))
    is_scattered = abs(first.x) >= 4 * first.out and abs(axes[nearest].x) < SECTOR
    fills_tiles = first.extent >= 8 and first.extent * axes[nearest].extent >= 256
    return nearest if is_scattered and fills_tiles and axes[nearest].extent >= 4 else 0
