"""Blocks for the fused product; see _kernels/cpu/block.h."""

import itertools

from samebits._core import settings
from samebits._core.layout import Workspace, ceil_div, clamp, round_up, size_of
from samebits._core.schema import Fields, Struct, constant, constants
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import TASKS_PER_THREAD, CpuJob
from samebits._plans.work.reduction import Reduction

CHUNK, PITCH = constants("cpu/block.h", "kChunk", "kPitch")
LANES, GROUP_ROWS, FLAG_BYTES = constants("cpu/block.h", "kMostLanes", "kGroupRows", "kFlagBytes")
TILE_COLUMNS, MOST_COLUMNS = constants("cpu/block.h", "kTileColumns", "kMostColumns")
MOST_FOLDS, LINE_FACTS = constants("cpu/block.h", "kMostFolds", "kLineFacts")
MOST_SHALLOW = constant("cpu/block.h", "kMostShallow")

MOST_ROWS = 1024
LINE_COST = 8  # packing a line costs about as much as multiplying it by this many others
THREAD_COST = 1 << 19  # multiplications that are worth another thread
MOST_TASK_COST = 1 << 30  # Ctrl-C is seen between tasks
MOST_BYTES = 96 << 20  # the runner keeps a workspace of this size, so its pages stay mapped
LEAST_SLOT_BYTES = 256 << 10  # room for the smallest block


def _lengths(extent: int, most: int, multiple: int) -> list[int]:
    """Lengths that cut an axis into a few even pieces, or into ever more."""
    fewest = ceil_div(extent, most)
    counts = [*range(fewest, fewest + 4), *(fewest << k for k in range(1, 8))]
    return sorted({round_up(ceil_div(extent, n), multiple) for n in counts}, reverse=True)


def _cost(work: Reduction, rows: int, columns: int) -> int:
    return (rows * columns + LINE_COST * (rows + columns)) * (work.length + LINE_COST)


def _blocks(work: Reduction, rows: int, columns: int) -> int:
    across, down, *batch = work.kept
    return ceil_div(across.extent, columns) * ceil_div(down.extent, rows) * size_of(batch)


def _slot(work: Reduction, rows: int, columns: int) -> Fields:
    """The regions of one thread's memory, which starts with the panels of a group of rows."""
    slot = Workspace()
    slot.take(8 * GROUP_ROWS * PITCH)
    kept = (work.length > CHUNK) + (work.length > MOST_SHALLOW)  # for each sum, between chunks
    sums_bytes = 8 * max(kept * rows * columns, 16 * MOST_FOLDS * LANES**2)
    return {
        "column_panels_at": slot.take(8 * columns * PITCH),
        "row_facts_at": slot.take(8 * LINE_FACTS * rows),
        "column_facts_at": slot.take(8 * LINE_FACTS * columns),
        "squares_at": slot.take(4 * rows * columns),  # 16 bytes each, for 4 elements or more
        "sums_at": slot.take(sums_bytes),
        "sums_bytes": sums_bytes,
        "slot_bytes": round_up(slot.size, 128),
    }


def _block_shape(work: Reduction, threads: int, room: int) -> tuple[int, int]:
    """The rows and columns whose slot fits `room`, and with which the last thread ends soonest."""
    all_columns, all_rows = (axis.extent for axis in work.kept[:2])

    def time(shape: tuple[int, int]) -> tuple[int, float]:
        cost = _cost(work, min(shape[0], all_rows), min(shape[1], all_columns))
        # Threads run at different speeds, so the last one ends a part of a block late.
        turns = ceil_div(_blocks(work, *shape), threads) + 0.25 * (threads > 1)
        return cost // MOST_TASK_COST, turns * cost

    most_rows = MOST_ROWS // 2 if work.length > MOST_SHALLOW else MOST_ROWS  # its sums take double
    shapes = itertools.product(
        _lengths(all_rows, most_rows, LANES), _lengths(all_columns, MOST_COLUMNS, TILE_COLUMNS)
    )
    ranked = sorted(shapes, key=time)
    return next(shape for shape in ranked if _slot(work, *shape)["slot_bytes"] <= room)


class FusedPlanner(Backend):
    def multiply_fused(self, work: Reduction) -> Job:
        now = settings.current()
        if now.force_exact:
            return self.reduce(work)
        all_columns, all_rows, *batch = work.kept
        cost = _cost(work, all_rows.extent, all_columns.extent) * size_of(batch)
        cap = min(now.workspace, MOST_BYTES)
        threads = clamp(cost // THREAD_COST, 1, min(now.threads, cap // LEAST_SLOT_BYTES))
        rows, columns = _block_shape(work, threads, cap // threads - FLAG_BYTES)
        blocks = _blocks(work, rows, columns)
        threads = min(threads, blocks)
        share = ceil_div(blocks, max(threads * TASKS_PER_THREAD, 16 * cost // MOST_TASK_COST))
        slot, flags = _slot(work, rows, columns), threads * FLAG_BYTES
        schedule = Struct("cpu/block.h", "Fused", slot)(slots=threads, slots_at=flags, share=share)
        schedule = schedule(blocks=blocks, block_rows=rows, block_columns=columns)
        launch = "multiply_fused", work.pack(schedule, False), ceil_div(blocks, share), threads
        workspace = flags + threads * slot["slot_bytes"]
        return CpuJob(work, [launch], workspace, zeroed=flags, keeps_workspace=True)
