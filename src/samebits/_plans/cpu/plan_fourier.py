"""Tasks for Fourier transforms."""

from samebits._core import settings
from samebits._core.dtypes import DType
from samebits._core.layout import Workspace, ceil_div, clamp
from samebits._core.schema import Struct, constants
from samebits._native import WORK, KeptTable, Plan, rebind, scratch, sequence, tabulated
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob, Launch, split_evenly, tasks_for, threads_for
from samebits._plans.work.fourier import Fourier, Move, Schedule
from samebits._plans.work.fourier_graph import LONGEST_WHOLE

MOST_TOGETHER, SWEPT_LINES = constants("cpu/fourier.h", "kMostTogether", "kSweptLines")
VECTOR_BYTES = {"portable": 16, "avx2": 32, "avx512": 64}
TILE_BYTES = 256 << 10  # for the bundles that walk down columns together
ELEMENT_COST, ROOT_COST = 4, 128  # in terms of a sum


@settings.cached_plan
def _kept_table(_contents: object) -> KeptTable:
    """Plans that differ only in their batch or layout share their tables."""
    return KeptTable()


def _pass(move: Move, part: DType) -> tuple[Launch, int]:
    """Also the bytes of all its tasks' tiles."""
    fields = move.parameters.fields
    count, rows = fields["count"], fields["rows"]
    kernel, width = "pass", VECTOR_BYTES[settings.current().simd] // part.size
    if count == 1:
        kernel, width = "line", 1
    tile, together = 2 * width * part.size * rows, 1
    if fields["across_source"] or fields["across_target"]:
        together = clamp(min(TILE_BYTES // tile, count // (2 * width)), 1, MOST_TOGETHER)
    terms = count * rows * (ELEMENT_COST + sum(stage["radix"] for stage in fields["stages"]) // 8)
    threads = threads_for(terms)
    # Each task warms a tile of its own, so it should have several rounds of work.
    wanted = min(tasks_for(terms), max(threads, count // (4 * width * together)))
    tasks, share = split_evenly(count, wanted, width * together)
    parameters = move.parameters.pack(share=share, together=together)
    launch = f"fourier_{kernel}_{part.name}", parameters, tasks, threads
    return launch, tasks * (together + 1) * tile


def _sweep(move: Move, part: DType) -> Launch:
    count, items = move.parameters.fields["count"], move.parameters.fields["step"]["items"]
    terms, groups = count * items * ELEMENT_COST, ceil_div(count, SWEPT_LINES)
    pieces, share = split_evenly(items, ceil_div(tasks_for(terms), groups))
    parameters = move.parameters.pack(share=share)
    return f"fourier_sweep_{part.name}", parameters, groups * pieces, threads_for(terms)


def _fill(parameters: Struct, entries: int, part: DType) -> Launch:
    tasks, share = split_evenly(entries, tasks_for(entries * ROOT_COST))
    threads = threads_for(entries * ROOT_COST)
    return f"fourier_tables_{part.name}", parameters.pack(share=share), tasks, threads


def _plan_of(work: Fourier, moves: list[Move], space: Workspace) -> tuple[list[Plan], int]:
    """Also the size of the workspace with the tiles, which follow all else."""
    plans, tiles_at, most = [], space.take(0), 0
    for move in moves:
        part = work.dtype.part
        launch, tiles = _pass(move, part) if move.is_pass else (_sweep(move, part), 0)
        plans.append(move.bound(rebind(CpuJob(work, [launch]).plan, [(WORK, WORK, tiles_at)])))
        most = max(most, tiles)
    return plans, tiles_at + most


class FourierPlanner(Backend):
    def transform(self, work: Fourier) -> Job:
        schedule, part = Schedule(work, LONGEST_WHOLE + 1), work.dtype.part
        if not schedule.moves:
            return CpuJob(work, [])
        tables = schedule.tables
        body, size = _plan_of(work, schedule.moves, schedule.space)
        filters, size_for_filters = _plan_of(work, schedule.filter_moves, schedule.space)
        fills = [_fill(*launch, part) for launch in tables.launches(settings.current().force_exact)]
        fill = sequence([CpuJob(work, fills).plan, *filters])
        kept = _kept_table((part, *tables.offsets.items(), *tables.filters.items()))
        plan = tabulated(sequence(body), fill, tables.size, kept)
        return Job(self, work, scratch(plan, max(size, size_for_filters), 0, True))
