"""A dense product as tiles that each go through GEMM, on any device."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samebits._core.layout import Axis, ceil_div, round_up
from samebits._plans.base import Backend, Job
from samebits._plans.cpu import CPU
from samebits._plans.cpu.workspace import host_workspace
from samebits._plans.work.codes import Finish
from samebits._plans.work.product import WORKLIST_BYTES, Slices, Tile
from samebits._plans.work.reduction import Reduction
from samebits._plans.work.residues import CHOICES, SAMPLES, Residues

SURVEY_LINES = 32
CPU_CACHE_BYTES = 24 << 20  # a batch of small products goes fastest in parts that stay cached
FEWEST_ROWS = 1024  # that keep GEMM near its peak
FIXED_BYTES = 8 << 20  # of the cap, for what does not shrink with the tile

# Summing an element term by term costs as much as some dozens of elements of float64 GEMM.
MOST_MISSES = 0.04


class Precision(NamedTuple):
    """Slices with a number of cuts, or Residues with a number of moduli."""

    method: Callable[[Reduction, int], Tile]
    level: int


def _with_extents(work: Reduction, extents: Sequence[int]) -> Reduction:
    kept = (axis._replace(extent=n) for axis, n in zip(work.kept, extents, strict=False))
    return dataclasses.replace(work, kept=tuple(kept))


def tile_extents(
    work: Reduction, precision: Precision, cap: int, batch_cap: float = math.inf
) -> list[int] | None:
    """The columns, rows and batch of a tile that fits under the cap, if any does."""
    extents = [axis.extent for axis in work.kept[:3]]
    if precision.method is Residues:
        extents[2] = 1
    while True:
        tile = precision.method(_with_extents(work, extents), precision.level)
        size = tile.regions.size + WORKLIST_BYTES * tile.reduction.outputs
        if size <= cap - FIXED_BYTES and (extents[2] == 1 or size <= batch_cap):
            return extents
        # Rows go first, because tiles below one another share the work on b.
        longest = 2 if extents[2] > 1 else int(extents[1] > min(extents[0] - 1, FEWEST_ROWS))
        if extents[longest] == 1:
            return None
        half = ceil_div(extents[longest], 2)
        extents[longest] = round_up(half, 128) if half > 1024 else half


class _Tile:
    """The steps for tiles of one shape. The workspace holds their own scratch, then the panels."""

    def __init__(self, backend: Backend, work: Tile, *, surveys: bool = False) -> None:
        self._first = [
            (backend.reduce(step) if isinstance(step, Reduction) else backend.elementwise(step), at)
            for step, at in work.first_steps()
            if isinstance(step, Reduction) or backend is not CPU  # which copies lines as it cuts
        ]
        self._fill = [
            backend.fill_panels(dataclasses.replace(work, keeps_b=keeps)) for keeps in (False, True)
        ]
        self._gemms = backend.gemms(work.gemms())
        self.finish = backend.survey_product(work) if surveys else backend.finish_product(work)
        steps = (*(step for step, _ in self._first), self._gemms, self.finish)
        self._panels_at = round_up(max(step.workspace for step in steps), 256)
        sample = 8 * work.reduction.outputs if surveys else 0
        self.workspace = self._panels_at + work.regions.size + sample

    def begin(self, operands: Sequence[int], work: int, stream: int, keeps_b: bool = False) -> None:
        """The steps before GEMM."""
        panels = work + self._panels_at
        for (first, at), operand in zip(self._first[: 2 - keeps_b], operands, strict=False):
            first.run(panels + at, (operand,), work, stream)
        self._fill[keeps_b].run(0, [*operands, panels], work, stream)

    def multiply(self, operands: Sequence[int], work: int, stream: int) -> list[int]:
        """Runs GEMM, and returns the inputs of `finish`."""
        inputs = [*operands, work + self._panels_at]
        self._gemms.run(0, inputs, work, stream)
        return inputs


class _Tiling:
    """Every tile of the product, at one precision."""

    def __init__(self, backend: Backend, work: Reduction, precision: Precision, cap: int) -> None:
        extents = tile_extents(work, precision, cap, CPU_CACHE_BYTES if backend is CPU else cap)
        assert extents is not None
        self._axes, self._extents = work.kept, extents + [1] * (len(work.kept) - 3)
        sizes = ({n, axis.extent % n} - {0} for axis, n in zip(work.kept, extents, strict=False))
        self._tiles = {
            shape: _Tile(backend, precision.method(_with_extents(work, shape), precision.level))
            for shape in itertools.product(*sizes)
        }
        self.workspace = max(tile.workspace for tile in self._tiles.values())
        self.begin = self._tiles[tuple(extents)].begin

    def run(self, out: int, operands: Sequence[int], work: int, stream: int, begun: bool) -> None:
        columns, rows, *batch = zip(self._axes, self._extents, strict=True)
        before = None
        for *in_batch, column, row in itertools.product(
            *(range(0, axis.extent, n) for axis, n in (*batch, columns, rows))
        ):
            shape, addresses = [], [*operands, out]
            for (axis, n), first in zip(
                (columns, rows, *batch), (column, row, *in_batch), strict=True
            ):
                shape.append(min(n, axis.extent - first))
                addresses = [
                    at + first * step for at, step in zip(addresses, axis[1:], strict=True)
                ]
            tile = self._tiles[tuple(shape[:3])]
            if before or not begun:
                tile.begin(addresses[:3], work, stream, before == (tile, addresses[1]))
            inputs = tile.multiply(addresses[:3], work, stream)
            tile.finish.run(addresses[3], inputs, work, stream)
            before = tile, addresses[1]


def _sample(work: Reduction) -> Reduction:
    """Lines spread over the first batch. Steps differ so that the sample is off the diagonal."""
    kept: list[Axis] = []
    for axis, most in zip(work.kept, (SURVEY_LINES, SURVEY_LINES - 3, 1), strict=False):
        count = min(axis.extent, most)
        step = axis.extent // count
        packed = 8 * (kept[0].extent if kept else 1)
        kept.append(Axis(count, step * axis.x, step * axis.y, step * axis.z, packed))
    return dataclasses.replace(work, kept=tuple(kept), finish=Finish.SUM)


class _CutSurvey:
    """Runs a sample of the product with ever more cuts, until little of it is left unsettled."""

    def __init__(self, backend: Backend, work: Reduction, choices: Sequence[Precision]) -> None:
        sample = _sample(work)
        self._tiles = [
            _Tile(backend, Slices(sample, cuts), surveys=True) for _, cuts in choices[:-1]
        ]
        self._allowed = MOST_MISSES * sample.outputs
        self.workspace = max(tile.workspace for tile in self._tiles)
        self.unseen_choice = 0

    def choose(self, operands: Sequence[int], work: int, stream: int) -> int:
        for choice, tile in enumerate(self._tiles):
            tile.begin(operands, work, stream)
            inputs = tile.multiply(operands, work, stream)
            if tile.finish.read(inputs, work, stream) <= self._allowed:
                return choice
        return len(self._tiles)


class _ModuliSurvey:
    """Weighs CHOICES numbers of moduli at once. The choice after those is for hopeless data."""

    def __init__(self, backend: Backend, work: Reduction, choices: Sequence[Precision]) -> None:
        first_batch = _with_extents(work, [axis.extent for axis in work.kept[:2]] + [1])
        self._job = backend.survey_product(Residues(first_batch, choices[0].level))
        self.workspace = 8 * CHOICES * SAMPLES
        self.unseen_choice = CHOICES - 3

    def choose(self, operands: Sequence[int], work: int, stream: int) -> int:
        return int(self._job.read([*operands, work], work, stream))


class TiledProduct(Job):
    """Given several choices, cheapest first, a survey of the data picks one for each run.

    The reduction's kept axes are the columns, the rows, and then at least one batch axis.
    """

    def __init__(
        self, backend: Backend, work: Reduction, choices: Sequence[Precision], cap: int
    ) -> None:
        self.backend, self.shape, self.dtype = backend, work.shape, work.dtype
        self._tilings = [_Tiling(backend, work, precision, cap) for precision in choices]
        kind = _ModuliSurvey if choices[0].method is Residues else _CutSurvey
        self._survey = kind(backend, work, choices) if len(choices) > 1 else None
        self._last_choices = -1, -2
        if backend is not CPU:
            most = round_up(max(tiling.workspace for tiling in self._tilings), 256)
            self._survey_at = most if kind is _ModuliSurvey else 0
            self.workspace = max(
                most, self._survey_at + self._survey.workspace if self._survey else 0
            )

    def run(self, out: int, inputs: Sequence[int], work: int = 0, stream: int = 0) -> None:
        operands = [*inputs, 0][:3]
        if self.backend is not CPU:
            choice, begun = self._choose_on_gpu(operands, work, stream)
            return self._tilings[choice].run(out, operands, work, stream, begun)
        choice = 0
        if self._survey:
            with host_workspace(self._survey.workspace) as work:
                choice = self._survey.choose(operands, work, stream)
        with host_workspace(self._tilings[choice].workspace) as work:
            return self._tilings[choice].run(out, operands, work, stream, begun=False)

    def _choose_on_gpu(self, operands: Sequence[int], work: int, stream: int) -> tuple[int, bool]:
        """The precision, and whether its first tile has been begun."""
        if not self._survey:
            return 0, False
        if not self.backend.may_wait(stream):
            return self._survey.unseen_choice, False
        if isinstance(self._survey, _CutSurvey):
            return self._survey.choose(operands, work, stream), False
        # A choice made twice is likely again, and beginning with it keeps the GPU busy in the wait.
        earlier, last = self._last_choices
        with self.backend.forked(stream) as side:
            if earlier == last:
                self._tilings[last].begin(operands, work, stream)
            choice = self._survey.choose(operands, work + self._survey_at, side)
        self._last_choices = last, choice
        return choice, earlier == last == choice
