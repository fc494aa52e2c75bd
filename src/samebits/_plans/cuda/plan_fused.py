"""The grids of fused products; see fused.cu, streamed.cu and staged.cu in _kernels/cuda."""

import math
from typing import Any

from samebits._core import settings
from samebits._core.layout import Workspace, ceil_div, clamp, round_up, size_of
from samebits._core.schema import Struct
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, Planner, floor_power_of_two
from samebits._plans.work.reduction import REDUCTION, Reduction

FUSED = Struct("cuda/sweep.h", "Fused")
STAGED = Struct("cuda/split_tile.h", "Staged")
ONE_ROW = Struct("cuda/one_row.cu", "OneRow")

# For each number of few lines in a tile: a block's threads, and a step's terms.
KERNELS = {8: (BLOCK, 32), 32: (SMALL_BLOCK, 16)}
CHAIN = {8: 128, 32: 256}  # terms added in registers; the bound grows with it
VECTOR_BYTES, STREAM_STEP_BYTES = 16, 128
STREAM_WARPS = 0
ROW_WARPS = 48  # for each multiprocessor
MOST_LISTED = 4096
STAGED_CHAIN = 128
LONG_CHAIN = 2048  # for a 16-bit result, which leaves the bound far more room

PANEL = 32  # lines, and terms
BOARDS_BYTES = 36 << 10  # of a staged block
SPLIT_TOTALS_BYTES = 8 * (WARP * WARP + 2 * WARP)
LEAST_SPLIT, MOST_SPLIT = 256, 8192  # terms; repairs grow with the length

# The times of staged products, in terms of one block: 1,000 take 18 microseconds on an H200.
BLOCK_OVERHEAD, SPLIT_OVERHEAD, MERGE_OVERHEAD = 48, 96, 700
CROWDED = 3  # blocks on a multiprocessor that keep its tensor cores busy


def error_factor(chain: int, share: int, warps: int) -> float:
    """Bounds a total's error, over the sum of its terms' magnitudes, and the test's own rounding.

    A term meets the roundings of its own chain, of the chains in its warp's share, and of merging.
    """
    return math.ldexp(min(chain, share) + ceil_div(share, chain) + warps + 3, -53)


def _lies_in_vectors(work: Reduction) -> bool:
    """Whether each line is a whole number of vectors, which are aligned if the first one is."""
    size = work.x_type.size
    steps = (step for axis in work.kept if axis.extent > 1 for step in (axis.x, axis.y))
    aligned = all(step % VECTOR_BYTES == 0 for step in (work.length * size, *steps))
    return aligned and work.run.x == work.run.y == size


def _tiles(work: Reduction, height: int = WARP) -> tuple[int, int, int]:
    """Along the many, along the few, and over the batch."""
    many, few, *batch = work.kept
    return ceil_div(many.extent, WARP), ceil_div(few.extent, height), size_of(batch)


def _many_tiles(work: Reduction) -> int:
    """Of a staged block's four."""
    return 4 if work.kept[1].extent <= WARP else 2


def _staged_blocks(work: Reduction) -> tuple[int, int, int]:
    (many, few, batch), side = _tiles(work), _many_tiles(work)
    return ceil_div(many, side), ceil_div(few, 4 // side), batch


def _shared_bytes(work: Reduction) -> int:
    """Two stages of panels; see _kernels/cuda/panel.h."""
    panels = _many_tiles(work) + 4 // _many_tiles(work)
    return 2 * panels * (PANEL + 4) * PANEL * work.x_type.size


class FusedPlanner(Planner):
    def multiply_fused(self, work: Reduction) -> Job:
        height = 8 if work.kept[1].extent <= 16 else 32
        block, step = KERNELS[height]
        warps, tiles = block // WARP, _tiles(work, height)
        # With few tiles, a whole block shares each; otherwise each warp has its own.
        scarce = math.prod(tiles) < warps * self.modules.device.multiprocessors
        team_warps = warps if scarce and work.length >= 2 * step else 1
        many_warps = warps if tiles[1] == 1 else 2
        in_block = (many_warps, warps // many_warps, 1) if team_warps == 1 else (1, 1, 1)
        blocks = [ceil_div(n, each) for n, each in zip(tiles, in_block, strict=True)]
        parameters = self._fused(work, blocks, CHAIN[height], step, team_warps)
        kernel = self.modules.function(Module("fused", work.x_type.name), f"tiles_of_{height}")
        launch = Launch(kernel, math.prod(blocks), block, parameters.pack(many_warps=many_warps))
        return self._job(work, [launch])

    def multiply_streamed(self, work: Reduction) -> Job:
        if not _lies_in_vectors(work):
            return self.multiply_fused(work)
        if work.kept[1].extent == 1:
            return self._multiply_row(work)
        tiles, step = _tiles(work, 8), STREAM_STEP_BYTES // work.x_type.size
        # A multiprocessor holds 16 warps, and all blocks should start at once.
        warps = STREAM_WARPS or (
            8 if math.prod(tiles) <= 2 * self.modules.device.multiprocessors else 4
        )
        parameters = self._fused(work, tiles, CHAIN[8], step, warps).pack()
        kernel = self.modules.function(Module("streamed", work.x_type.name), "streamed_tiles")
        return self._job(work, [Launch(kernel, math.prod(tiles), warps * WARP, parameters)])

    def _multiply_row(self, work: Reduction) -> Job:
        vectors = work.length * work.x_type.size // VECTOR_BYTES
        blocks = ceil_div(work.kept[0].extent, 4) * size_of(work.kept[2:])
        enough = ceil_div(ROW_WARPS * self.modules.device.multiprocessors, blocks)
        warps = floor_power_of_two(min(enough, vectors // (2 * WARP), BLOCK // WARP))
        share = ceil_div(vectors, warps * WARP) * VECTOR_BYTES // work.x_type.size
        # Merging takes five steps within a warp.
        schedule = ONE_ROW(error_factor=error_factor(share, share, 5 + warps))
        kernel = self.modules.function(Module("one_row", work.x_type.name), "one_row")
        return self._job(
            work, [self._teams(kernel, work, schedule, blocks * warps * WARP, warps * WARP)]
        )

    def can_stage(self, work: Reduction) -> bool:
        return BOARDS_BYTES + _shared_bytes(work) <= self.modules.device.block_shared_bytes

    def multiply_staged(self, work: Reduction, splits: int | None = None) -> Job:
        if not self.can_stage(work):
            return self.multiply_fused(work)
        length = round_up(ceil_div(work.length, splits or self._best_splits(work)), PANEL)
        splits, tiles = ceil_div(work.length, length), math.prod(_tiles(work))
        space, schedule, own = Workspace(), REDUCTION, STAGED
        if splits > 1:
            schedule = self._worklists(work, space)(
                splits=splits,
                split_length=length,
                lanes=clamp(floor_power_of_two(splits // 4), 1, WARP),
                unsettled_at=space.take(tiles * WARP * WARP // 4),
                partials_at=space.take(tiles * splits * WARP * WARP * work.tally_bytes),
            )
            strided = min(abs(work.run.x), abs(work.run.y)) > work.x_type.size
            listed = min(work.outputs // 32, MOST_LISTED) if strided else 0
            own = STAGED(
                tiles=tiles,
                totals_at=space.take(tiles * splits * SPLIT_TOTALS_BYTES),
                most_listed=listed,
                listed_pieces=clamp(
                    tiles * splits // 4, 1, CROWDED * self.modules.device.multiprocessors
                ),
                list_at=space.take(8 * (1 + listed)),
            )
        blocks = _staged_blocks(work)
        parameters = own.pack(**self._fused(work, blocks, STAGED_CHAIN, PANEL, 1, schedule).fields)
        kernel, grid = self._staged_kernel(work), math.prod(blocks) * splits
        launches = [Launch(kernel, grid, SMALL_BLOCK, parameters, _shared_bytes(work))]
        if splits > 1:
            merging = tiles * WARP * WARP // 4 * schedule.fields["lanes"]
            for name, threads, block in (
                ("merge_totals", merging, BLOCK),
                ("sum_closely", tiles * splits * WARP, SMALL_BLOCK),
                ("merge_closer_sums", merging, BLOCK),
            ):
                kernel = self.modules.function(Module("splits", work.x_type.name), name)
                launches.append(Launch(kernel, ceil_div(threads, block), block, parameters))
            launches.append(self._finish_exactly(work, schedule))
        return self._job(work, launches, space.size)

    def _staged_kernel(self, work: Reduction) -> Any:
        family = "staged" if _many_tiles(work) == 2 else "staged_row"
        kernel = self.modules.function(Module(family, work.x_type.name), "staged_tiles")
        with self.modules.device.housekeeping():
            self.modules.device.allow_shared(kernel, _shared_bytes(work))
        return kernel

    def _best_splits(self, work: Reduction) -> int:
        blocks, units = math.prod(_staged_blocks(work)), self.modules.device.multiprocessors
        each = math.prod(_tiles(work)) * (SPLIT_TOTALS_BYTES + WARP * WARP * work.tally_bytes)
        room = settings.current().workspace // 2 // each
        most = max(min(work.length // LEAST_SPLIT, room), 1)
        least = min(ceil_div(work.length, MOST_SPLIT), most)

        def time(splits: int) -> float:
            turns = ceil_div(blocks * splits, units)
            each = work.length / splits + BLOCK_OVERHEAD + SPLIT_OVERHEAD * (splits > 1)
            return (turns + 0.3 * max(CROWDED - turns, 0)) * each + MERGE_OVERHEAD * (splits > 1)

        return min(range(least, min(most, least + CROWDED * units) + 1), key=time)

    def _fused(
        self,
        work: Reduction,
        blocks: Any,
        chain: int,
        step: int,
        team_warps: int,
        schedule: Struct = REDUCTION,
    ) -> Struct:
        length = schedule.fields.get("split_length", work.length)
        chain = chain if work.dtype.size > 2 else LONG_CHAIN
        share = step * ceil_div(length, step * team_warps)
        return FUSED(
            team_warps=team_warps,
            many_blocks=blocks[0],
            few_blocks=blocks[1],
            chain=chain,
            error_factor=error_factor(chain, share, team_warps),
            reduction=work.fields(self._forced) | schedule.fields,
        )
