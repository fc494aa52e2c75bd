"""Tasks for random draws."""

from collections.abc import Callable
from functools import partial

from samebits._core import settings
from samebits._core.dtypes import FLOAT64
from samebits._core.layout import Workspace
from samebits._core.schema import Struct
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob, Launch, split_evenly, tasks_for, threads_for
from samebits._plans.work.draw import (
    CANDIDATE_BYTES,
    WEIGHT_TILE,
    Covariance,
    Dirichlet,
    DistinctSample,
    Draw,
    Fill,
    Sample,
    Shuffle,
    Slopes,
    Subset,
    is_idle,
)

BLOCK_COST = 4  # of one Philox block, in terms of a sum
REJECTION_COST = 32  # of one element
SLOPE_COST = 256


def _each(kernel: str, pack: Callable[..., bytes], items: int, cost: int) -> Launch:
    tasks, share = split_evenly(items, tasks_for(items * cost), multiple=1)
    return kernel, pack(share=share), tasks, threads_for(items * cost)


def _fill(work: Fill) -> Job:
    bits = "" if not work.dtype.is_float else "64" if work.dtype is FLOAT64 else "32"
    return CpuJob(work, [_each(work.distribution + bits, work.pack, work.items, BLOCK_COST)])


def _fill_by_rejection(work: Fill) -> Job:
    draws = _each(f"{work.distribution}_draws", work.pack, work.items, REJECTION_COST)
    if not isinstance(work, Dirichlet):
        return CpuJob(work, [draws])
    lines = _each("normalise_lines", work.pack_lines, work.lines, 16 * work.shape[-1])
    return CpuJob(work, [draws, lines], work.workspace)


def _factorise(work: Covariance) -> Job:
    launch = _each("factorise", work.pack, work.items, work.order**2 * (8 + work.order // 8))
    _, _, tasks, _ = launch
    return CpuJob(work, [launch], tasks * work.slot_bytes)


def _subset(work: Subset) -> Job:
    kernels = ("list_partners", "follow_partners")
    launches = [_each(kernel, work.pack, work.items, REJECTION_COST) for kernel in kernels]
    return CpuJob(work, launches, *work.table_bytes)


def _shuffle(work: Shuffle) -> Job:
    return CpuJob(work, [_each("shuffle", work.pack, work.source.rows, 4 * work.shape[-1])])


def _sample(work: Sample) -> Job:
    space = Workspace()
    schedule, guide_length = work.lay_out(settings.current().force_exact, space)
    pack, tiles = partial(work.pack, schedule), work.tables * work.tiles
    tile_cost = 2 * min(work.length, WEIGHT_TILE)
    launches = [_each("weigh_tiles", pack, tiles, tile_cost)]
    if work.tiles > 1:
        launches.append(_each("start_tiles", pack, work.tables, 4 * work.tiles))
    if guide_length:
        launches.append(_each("write_prefixes", pack, tiles, tile_cost))
        launches.append(_each("write_guides", pack, work.tables * guide_length, 16))
    draw_cost = 4 * BLOCK_COST if guide_length else tile_cost
    launches.append(_each("draw_indices", pack, work.blocks, draw_cost))
    return CpuJob(work, launches, space.size)


def _sample_distinct(work: DistinctSample) -> Job:
    pack = partial(work.pack, Struct("cpu/distinct.h", "Distinct")(kept=work.kept))
    launch = _each("draw_distinct", pack, work.count, BLOCK_COST * work.length)
    _, _, tasks, _ = launch
    return CpuJob(work, [launch], tasks * work.kept * CANDIDATE_BYTES)


class RandomPlanner(Backend):
    def draw(self, work: Draw) -> Job:
        if is_idle(work):
            return CpuJob(work, [])
        if isinstance(work, Fill):
            return _fill_by_rejection(work) if work.rejects else _fill(work)
        if isinstance(work, Slopes):
            return CpuJob(work, [_each("write_slopes", work.pack, work.items, SLOPE_COST)])
        if isinstance(work, Covariance):
            return _factorise(work)
        if isinstance(work, Subset):
            return _subset(work)
        if isinstance(work, Shuffle):
            return _shuffle(work)
        return _sample(work) if isinstance(work, Sample) else _sample_distinct(work)
