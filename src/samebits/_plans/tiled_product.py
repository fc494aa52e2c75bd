"""A dense product as tiles that each go through GEMM, on any device."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samebits._core.layout import Axis, Shape, ceil_div, round_up
from samebits._native import (
    NULL,
    OUT,
    PANELS,
    WORK,
    Plan,
    choice,
    loop,
    rebind,
    scratch,
    sequence,
    staging,
)
from samebits._plans.base import Backend, Job, Step
from samebits._plans.cpu import CPU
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


class _Tile(Step):
    """The steps for tiles of one shape. The workspace holds their own scratch, then the panels."""

    def __init__(self, backend: Backend, work: Tile, *, surveys: bool = False) -> None:
        first = [
            (
                backend.bound_norms(step)
                if isinstance(step, Reduction)
                else backend.elementwise(step),
                at,
            )
            for step, at in work.first_steps()
            if isinstance(step, Reduction) or backend is not CPU  # which copies lines as it cuts
        ]
        gemms = backend.gemms(work.gemms())
        finish = backend.survey_product(work) if surveys else backend.finish_product(work)
        steps = (*(step for step, _ in first), gemms, finish)
        panels_at = round_up(max(step.workspace for step in steps), 256)

        def fill(keeps_b: bool) -> Plan:
            absent = [(slot, NULL, 0) for slot in (1, 2, PANELS)]
            copies = (
                rebind(step.plan, [(0, operand, 0), *absent, (OUT, PANELS, at)])
                for operand, (step, at) in enumerate(first[: 2 - keeps_b])
            )
            cuts = backend.fill_panels(dataclasses.replace(work, keeps_b=keeps_b))
            return sequence([*copies, cuts.plan])

        def on_panels(*plans: Plan) -> Plan:
            return rebind(sequence(plans), [(PANELS, WORK, panels_at)])

        stage = fill(False) if surveys else staging(fill(False), fill(True))
        self.stage = on_panels(stage)
        sample = 8 * work.reduction.outputs if surveys else 0
        super().__init__(
            on_panels(stage, gemms.plan, finish.plan), panels_at + work.regions.size + sample
        )


class _Tiling(Step):
    """Every tile of the product, at one precision."""

    def __init__(self, backend: Backend, work: Reduction, precision: Precision, cap: int) -> None:
        extents = tile_extents(work, precision, cap, CPU_CACHE_BYTES if backend is CPU else cap)
        assert extents is not None
        lengths = extents + [1] * (len(work.kept) - 3)
        tiles: dict[Shape, _Tile] = {}

        def loops(order: list[int], shape: Shape) -> Plan:
            if not order:
                tiles[shape] = _Tile(
                    backend, precision.method(_with_extents(work, shape[:3]), precision.level)
                )
                return tiles[shape].plan
            k, *inner = order
            whole, rest = divmod(work.kept[k].extent, lengths[k])
            strides = [lengths[k] * stride for stride in work.kept[k][1:]]
            parts = [(lengths[k], 0, whole), (rest, whole, whole + 1)][: 1 + (rest > 0)]
            return sequence(
                [
                    loop(loops(inner, (*shape[:k], n, *shape[k + 1 :])), begin, end, strides)
                    for n, begin, end in parts
                ]
            )

        # Rows are innermost, so that a tile can keep the b of the one above it.
        plan = loops([*range(2, len(lengths)), 0, 1], tuple(lengths))
        super().__init__(plan, max(tile.workspace for tile in tiles.values()))
        self.first_stage = tiles[tuple(lengths)].stage


def _sample(work: Reduction) -> Reduction:
    """Lines spread over the first batch. Steps differ so that the sample is off the diagonal."""
    kept: list[Axis] = []
    for axis, most in zip(work.kept, (SURVEY_LINES, SURVEY_LINES - 3, 1), strict=False):
        count = min(axis.extent, most)
        step = axis.extent // count
        packed = 8 * (kept[0].extent if kept else 1)
        kept.append(Axis(count, step * axis.x, step * axis.y, step * axis.z, packed))
    return dataclasses.replace(work, kept=tuple(kept), finish=Finish.SUM)


def _housed(backend: Backend, step: Step) -> Plan:
    """On the CPU a step gets memory only if it runs, and no more than it needs itself."""
    return scratch(step.plan, step.workspace, 0, True) if backend is CPU else step.plan


def _by_misses(
    backend: Backend, work: Reduction, choices: Sequence[Precision], tilings: list[_Tiling]
) -> Step:
    """Runs a sample of the product with ever more cuts, until little of it is left unsettled."""
    sample = _sample(work)
    plan, workspace = _housed(backend, tilings[-1]), max(tiling.workspace for tiling in tilings)
    for (_, cuts), tiling in reversed(list(zip(choices[:-1], tilings, strict=False))):
        survey = _Tile(backend, Slices(sample, cuts), surveys=True)
        branches, allowed = [_housed(backend, tiling), plan], MOST_MISSES * sample.outputs
        plan = choice(_housed(backend, survey), [allowed], branches, 0, [])
        workspace = max(workspace, survey.workspace)
    return Step(plan, workspace)


def _by_moduli(
    backend: Backend, work: Reduction, choices: Sequence[Precision], tilings: list[_Tiling]
) -> Step:
    """Weighs CHOICES numbers of moduli at once. The choice after those is for hopeless data."""
    first_batch = _with_extents(work, [axis.extent for axis in work.kept[:2]] + [1])
    weigh = backend.survey_product(Residues(first_batch, choices[0].level)).plan
    # On a GPU the survey runs beside the first stage of the likely choice, so it lies past that.
    at = 0 if backend is CPU else round_up(max(tiling.workspace for tiling in tilings), 256)
    survey = Step(rebind(weigh, [(PANELS, WORK, at), (WORK, WORK, at)]), at + 8 * CHOICES * SAMPLES)
    branches = [_housed(backend, tiling) for tiling in tilings]
    stages = [] if backend is CPU else [tiling.first_stage for tiling in tilings]
    plan = choice(_housed(backend, survey), range(CHOICES), branches, CHOICES - 3, stages)
    return Step(plan, survey.workspace)


def tiled_product(backend: Backend, work: Reduction, choices: Sequence[Precision], cap: int) -> Job:
    """Given several choices, cheapest first, a survey of the data picks one for each run.

    The reduction's kept axes are the columns, the rows, and then at least one batch axis.
    """
    tilings = [_Tiling(backend, work, precision, cap) for precision in choices]
    by_moduli = len(choices) > 1 and choices[0].method is Residues
    step = (_by_moduli if by_moduli else _by_misses)(backend, work, choices, tilings)
    return Job(backend, work, step.plan, 0 if backend is CPU else step.workspace)
