"""The grids of staged products, and when they pay; see staged.cu and splits.cu in _kernels/cuda."""

import math

from samebits._core import settings
from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.plan_fused import (
    VECTOR_BYTES,
    FusedPlanner,
    count_tiles,
    lies_in_vectors,
    sweep_fields,
)
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, floor_power_of_two
from samebits._plans.work.reduction import ESTIMATE_BYTES, REDUCTION, Reduction

STAGED = Struct("cuda/split_tile.h", "Staged")
PANEL = constant("cuda/panel.h", "kPanelSide")
CHAIN = 128
TILE = WARP * WARP  # elements
BLOCK_TILES = SMALL_BLOCK // WARP
BOARDS_BYTES = 36 << 10  # a block's shared memory, besides its stages
TOTALS_BYTES, CLOSER_BYTES = 8 * (TILE + 2 * WARP), ESTIMATE_BYTES * TILE  # for a split of a tile
MOST_LISTED = BLOCK_TILES * TILE  # their sums share the room of a block's closer sums

LEAST_STREAMED, LEAST_DEEP, MOST_UNSTAGED = 512, 4096, 1 << 16  # terms
LEAST_SPLIT, MOST_SPLIT = 256, 8192  # terms; repairs grow with the length

# Times, in terms of one block: a thousand take 20 microseconds on an H200.
BLOCK_OVERHEAD, SPLIT_OVERHEAD, MERGE_OVERHEAD = 48, 96, 700
CROWDED = 3  # blocks on a multiprocessor, which keep its tensor cores busy


def _block_shape(work: Reduction) -> tuple[int, int, int]:
    """Its tiles along the many, along the few, and over the batch."""
    return (BLOCK_TILES, 1, 1) if work.kept[1].extent <= WARP else (2, 2, 1)


def _count_blocks(work: Reduction) -> list[int]:
    return [*map(ceil_div, count_tiles(work), _block_shape(work))]


def _stages_bytes(work: Reduction) -> int:
    """Two stages of panels, with their gaps."""
    return 2 * sum(_block_shape(work)[:2]) * (PANEL + 4) * PANEL * work.x_type.size


def _copies_vectors(work: Reduction) -> bool:
    """Whether each operand has one stride of an element, and one of whole vectors."""
    many, few = work.kept[:2]
    pairs = sorted((work.run.x, many.x or few.x)), sorted((work.run.y, many.y or few.y))
    return all(short == work.x_type.size and long % VECTOR_BYTES == 0 for short, long in pairs)


class StagedPlanner(FusedPlanner):
    def choose_tiles(self, work: Reduction) -> str | None:
        few, many = sorted(axis.extent for axis in work.kept[:2])
        if many < 16 or (few < 8 and work.length < 64):
            return None
        tiles, units = math.prod(count_tiles(work)), self.modules.device.multiprocessors
        # Without splits, the tiles must be enough for their depth.
        filled = work.outputs // (WARP * min(few, WARP))
        if work.length > min(128 * max(filled, 32), MOST_UNSTAGED):
            return "staged" if few >= 8 and self._can_stage(work) else None
        few_rows = few <= 16 or (few <= 64 and tiles <= units)
        if few_rows and work.length >= LEAST_STREAMED and lies_in_vectors(work):
            return "streamed"
        pays = _copies_vectors(work) if tiles > 8 * units else work.length >= LEAST_DEEP
        return "staged" if pays and few > 16 and self._can_stage(work) else "fused"

    def multiply_staged(self, work: Reduction, splits: int | None = None) -> Job:
        if not self._can_stage(work):
            return self.multiply_fused(work)
        length = round_up(ceil_div(work.length, splits or self._best_splits(work)), PANEL)
        splits, blocks, space = ceil_div(work.length, length), _count_blocks(work), Workspace()
        schedule, own = self._split(work, length, space) if splits > 1 else (REDUCTION, STAGED)
        parameters = own.pack(
            **sweep_fields(work, blocks, CHAIN, length, 1),
            reduction=work.fields(self._forced) | schedule.fields,
        )
        family = "staged" if _block_shape(work)[1] > 1 else "staged_row"
        kernel = self.modules.function(Module(family, work.x_type.name), "staged_tiles")
        with self.modules.device.housekeeping():
            self.modules.device.allow_shared(kernel, _stages_bytes(work))
        grid = math.prod(blocks) * splits
        launches = [Launch(kernel, grid, SMALL_BLOCK, parameters, _stages_bytes(work))]
        if splits > 1:
            launches += self._finish_splits(work, schedule, parameters)
        return self._job(work, launches, space.size)

    def _can_stage(self, work: Reduction) -> bool:
        return BOARDS_BYTES + _stages_bytes(work) <= self.modules.device.block_shared_bytes

    def _best_splits(self, work: Reduction) -> int:
        blocks, units = math.prod(_count_blocks(work)), self.modules.device.multiprocessors
        split_bytes = math.prod(count_tiles(work)) * (TOTALS_BYTES + CLOSER_BYTES)
        room = settings.current().workspace // 2 // split_bytes
        most = max(min(work.length // LEAST_SPLIT, room), 1)
        least = min(ceil_div(work.length, MOST_SPLIT), most)

        def time(splits: int) -> float:
            turns = ceil_div(blocks * splits, units)
            each = work.length / splits + BLOCK_OVERHEAD + SPLIT_OVERHEAD * (splits > 1)
            return (turns + 0.3 * max(CROWDED - turns, 0)) * each + MERGE_OVERHEAD * (splits > 1)

        return min(range(least, min(most, least + CROWDED * units) + 1), key=time)

    def _split(self, work: Reduction, length: int, space: Workspace) -> tuple[Struct, Struct]:
        """The fields of the reduction and of STAGED that lay out the workspace."""
        tiles, splits = math.prod(count_tiles(work)), ceil_div(work.length, length)
        schedule = self._worklists(work, space)(
            splits=splits,
            split_length=length,
            lanes=min(floor_power_of_two(splits // 4), WARP),
            unsettled_at=space.take(tiles * TILE // 4),
            partials_at=space.take(tiles * splits * CLOSER_BYTES),
        )
        strided = min(abs(work.run.x), abs(work.run.y)) > work.x_type.size
        listed = min(work.outputs // 32, MOST_LISTED) if strided else 0
        most_pieces = 2 * self.modules.device.multiprocessors
        return schedule, STAGED(
            tiles=tiles,
            totals_at=space.take(tiles * splits * TOTALS_BYTES),
            most_listed=listed,
            listed_pieces=clamp(tiles * splits // BLOCK_TILES, 1, most_pieces),
            list_at=space.take(8 * (1 + listed)),
        )

    def _finish_splits(self, work: Reduction, schedule: Struct, parameters: bytes) -> list[Launch]:
        def launch(name: str, threads: int, block: int) -> Launch:
            kernel = self.modules.function(Module("splits", work.x_type.name), name)
            return Launch(kernel, ceil_div(threads, block), block, parameters)

        tiles = math.prod(count_tiles(work))
        merging = tiles * TILE // 4 * schedule.fields["lanes"]
        return [
            launch("merge_totals", merging, BLOCK),
            launch("sum_closely", tiles * schedule.fields["splits"] * WARP, SMALL_BLOCK),
            launch("merge_closer_sums", merging, BLOCK),
            self._finish_exactly(work, schedule),
        ]
