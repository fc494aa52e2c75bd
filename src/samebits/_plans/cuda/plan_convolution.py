"""The launches of a convolution; see _kernels/cuda/convolution.cu and docs/convolution.md."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from samebits._core import settings
from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Struct, constants
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, Planner, floor_power_of_two
from samebits._plans.cuda.window_walks import Walks, fits, gap_fields, offsets_of, walk, walks_of
from samebits._plans.work.convolution import Convolution, Run

CONVOLUTION, GAPS = Struct("cuda/windows.h", "Convolution"), Struct("cuda/windows.h", "Gaps")
STEP, SLOTS = constants("cuda/window_stages.h", "kStepTerms", "kSlots")
SPLIT_BYTES = 12  # of one split of one output
MOST_LISTED = 1 << 16
THIN_KERNELS = "tiles_128_by_16", "directly_by_1", "directly_by_4"
TRIAL_PROCESSORS = 2  # so that the small rows of a trial reach the kernels for large work

# Tuned on an H200. They move speed, never bits.
MOST_DIRECT, MOST_THIN = 2, 32  # kernels in a group
MOST_PHASES = 64
REPAIR_BLOCKS = 4  # for each multiprocessor
TILE_TERMS = 48  # starting and finishing a tile costs as much as this many terms
SPLIT_TERMS = 48  # likewise, storing and merging a split
LEAST_SPLIT = 64
SWEEP_REPAIRS = 64  # sweeping a square tile costs as much as this many repairs
REPAIR_TERMS = 200  # starting and finishing a repair costs as much as this many terms
LARGE_SIDE, LARGE_DEPTH, LARGE_PRODUCT = 1024, 4096, 2**35  # from which INT8 GEMMs repay the copies

Route = tuple[list[Launch], Struct]  # the launches before the repairs, and what those are told


class Tiling(NamedTuple):
    many: int
    few: int
    together: int  # blocks on a multiprocessor
    cost: float  # of a product

    @property
    def shared(self) -> int:
        """Two stages, the table of terms and the lines' spots."""
        lines = self.many + self.few
        return lines * (SLOTS + 1) * 16 + 2 * SMALL_BLOCK * 16 + lines * 20


SQUARE, THIN = Tiling(64, 64, 3, 1.05), Tiling(128, 16, 3, 2)
TILINGS = [Tiling(64, 128, 2, 1), SQUARE]


class ConvolutionPlanner(Planner):
    def convolve(self, work: Convolution) -> Job | None:
        if not fits(work) or math.prod(slide.spread for slide in work.slides) > MOST_PHASES:
            return None
        phases = list(work.phases())
        if _is_large(phases[0]):
            return None
        if not work.has_bias and not all(phase.terms for phase in phases):
            work = dataclasses.replace(work, zeroed_output=work.outputs * work.dtype.size)
            phases = [phase for phase in phases if phase.terms]
        walks = [walks_of(phase) for phase in phases]
        if None in walks:
            return None
        space, blocks = Workspace(), REPAIR_BLOCKS * self._processors
        warps, listed = blocks * BLOCK // WARP, min(work.outputs, MOST_LISTED)
        counts_at, tickets_at = space.take(8 * len(phases)), space.take(4 * warps)
        zeroed = space.size
        common = CONVOLUTION(
            has_bias=work.has_bias,
            repairs_all=self._forced,
            repair_counter=settings.current().repair_counter,
            tickets_at=tickets_at,
            pieces_at=space.take(24 * warps),
            list_at=space.take(4 * listed),
            list_capacity=listed,
        )
        launches, splits_at, size = [], space.take(0), space.size
        for k, (phase, own) in enumerate(zip(phases, filter(None, walks), strict=True)):
            schedule = common(count_at=counts_at + 8 * k, middles_at=splits_at, **own.fields)
            is_direct = phase.kernels.extent <= MOST_DIRECT or not phase.terms
            summing, schedule = (self._direct if is_direct else self._tiled)(phase, own, schedule)
            if (splits := schedule.fields["splits"]) > 1:
                size = max(size, splits_at + SPLIT_BYTES * splits * phase.outputs)
            launches += [] if self._forced else summing
            launches.append(self._launch(phase, "repair", blocks, schedule))
        if any(slide.spread > 1 for slide in work.slides):
            gaps = GAPS(**gap_fields(work))
            grid = ceil_div(gaps.fields["weights"]["count"] * WARP, BLOCK)
            launches.append(self._launch(work, "mark_faults", grid, gaps))
        return self._job(work, launches, size, zeroed)

    @property
    def _processors(self) -> int:
        return TRIAL_PROCESSORS if self._on_trial else self.modules.device.multiprocessors

    def _launch(
        self,
        work: Convolution,
        name: str,
        grid: int,
        schedule: Struct,
        tiling: Tiling | None = None,
    ) -> Launch:
        family = "thin_convolution" if name in THIN_KERNELS else "convolution"
        kernel = self.modules.function(Module(family, work.dtype.name), name)
        block, shared = (SMALL_BLOCK, tiling.shared) if tiling else (BLOCK, 0)
        return Launch(kernel, grid, block, schedule.pack(), shared)

    def _direct(self, work: Convolution, walks: Walks, schedule: Struct) -> Route:
        outputs = sorted(walks.outputs, key=lambda run: abs(run.x) + abs(run.kernel))
        along = work.terms >= 4 * WARP and _reads_along(outputs, walks.terms, "x", 1, WARP)
        images = 4 if work.batch.extent >= 4 and not along else 1
        lanes, apart = WARP if along else 1, ceil_div(work.batch.extent, images)
        count = work.outputs // work.batch.extent * apart
        blocks = ceil_div(count * lanes, BLOCK)
        wanted = min(16 * self._processors // blocks, work.terms // BLOCK)
        schedule = _split(work, schedule, wanted, BLOCK)
        if schedule.fields["splits"] == 1:
            outputs.sort(key=lambda run: run.out)
        if images > 1:
            outputs.append(outputs.pop(outputs.index(work.batch)))
        schedule = schedule(
            outputs=walk(outputs, walks.start),
            lanes=lanes,
            repeat={"extent": count, "x": apart * work.batch.x, "out": apart * work.batch.out},
            many_open=work.outputs,
        )
        grid = blocks * schedule.fields["splits"]
        summing = self._launch(work, f"directly_by_{images}", grid, schedule)
        return [summing, *self._merging(work, schedule)], schedule

    def _tiled(self, work: Convolution, walks: Walks, schedule: Struct) -> Route:
        processors, squares = self._processors, _tiles(work, SQUARE)
        swept = max(squares, processors) * SWEEP_REPAIRS
        schedule = schedule(
            outputs=walk(walks.outputs, walks.start),
            many=work.windows,
            few=work.kernels.extent,
            many_along=_reads_along(walks.outputs[:-2], walks.terms, "x", 2, SLOTS),
            few_along=_reads_along([work.kernels], walks.terms, "kernel", 2, SLOTS),
            many_open=swept * work.terms // (work.terms + REPAIR_TERMS),
            tiles=squares,
        )
        whole, grid = _split(work, schedule, 1, STEP), min(squares, SQUARE.together * processors)
        searching = self._launch(work, "find_empty_sums", grid, whole, SQUARE)
        tiling, splits = self._tiling(work)
        schedule = _split(work, schedule, splits, STEP)
        grid = _tiles(work, tiling) * schedule.fields["splits"]
        summing = self._launch(work, f"tiles_{tiling.many}_by_{tiling.few}", grid, schedule, tiling)
        return [summing, *self._merging(work, schedule), searching], schedule

    def _tiling(self, work: Convolution) -> tuple[Tiling, int]:
        """The tile and the number of splits with which the busiest multiprocessor ends first."""
        processors = self._processors

        def time(choice: tuple[Tiling, int]) -> float:
            tiling, splits = choice
            rounds = ceil_div(_tiles(work, tiling) * splits, processors)
            terms = work.terms / splits + TILE_TERMS + SPLIT_TERMS * (splits > 1)
            # A block that runs without its full company leaves the tensor cores idle at times.
            rounds_lost = 0.4 * (-rounds % tiling.together) / (tiling.together - 1)
            return (rounds + rounds_lost) * terms * tiling.many * tiling.few * tiling.cost

        def splits_for(tiling: Tiling) -> Iterable[int]:
            tiles, most = _tiles(work, tiling), _most_splits(work)
            return sorted({clamp(k * processors // tiles, 1, most) for k in range(13)})

        tilings = [THIN] if work.kernels.extent <= MOST_THIN else TILINGS
        return min(((t, n) for t in tilings for n in splits_for(t)), key=time)

    def _merging(self, work: Convolution, schedule: Struct) -> list[Launch]:
        if (splits := schedule.fields["splits"]) == 1:
            return []
        lanes = clamp(floor_power_of_two(splits // 8), 1, 8)
        grid = ceil_div(work.outputs * lanes, BLOCK)
        return [self._launch(work, "merge_splits", grid, schedule(lanes=lanes))]


def _is_large(work: Convolution) -> bool:
    sides = work.windows, work.kernels.extent
    is_deep = LARGE_DEPTH <= work.terms < 2**17
    return is_deep and min(sides) >= LARGE_SIDE and math.prod(sides) * work.terms >= LARGE_PRODUCT


def _tiles(work: Convolution, tiling: Tiling) -> int:
    of_group = ceil_div(work.windows, tiling.many) * ceil_div(work.kernels.extent, tiling.few)
    return of_group * work.groups.extent


def _most_splits(work: Convolution) -> int:
    room = settings.current().workspace // (SPLIT_BYTES * work.outputs)
    return max(min(room, work.terms // LEAST_SPLIT), 1)


def _split(work: Convolution, schedule: Struct, wanted: int, multiple: int) -> Struct:
    terms = max(work.terms, 1)
    length = round_up(ceil_div(terms, clamp(wanted, 1, _most_splits(work))), multiple)
    splits = ceil_div(terms, length)
    radii_at = schedule.fields["middles_at"] + 8 * splits * work.outputs
    return schedule(splits=splits, split_length=length, radii_at=radii_at)


def _reads_along(
    lines: Sequence[Run], terms: Sequence[Run], array: str, terms_across: int, terms_along: int
) -> bool:
    """Whether a warp touches fewer sectors if its neighbouring threads take neighbouring terms.
    Otherwise they take neighbouring lines.
    """

    def sectors(together: int) -> int:
        of_lines = offsets_of(lines, array, WARP // together)
        return len({(a + b) // 8 for a in of_lines for b in offsets_of(terms, array, together)})

    return sectors(terms_along) < sectors(terms_across)
