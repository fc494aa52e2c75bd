"""The grids of fused products whose warps read their own terms.

See fused.cu, streamed.cu and one_row.cu in _kernels/cuda.
"""

import math
from collections.abc import Sequence

from samebits._core.layout import ceil_div, size_of
from samebits._core.schema import Fields, Struct
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, Planner, floor_power_of_two
from samebits._plans.work.reduction import Reduction

FUSED = Struct("cuda/sweep.h", "Fused")
ONE_ROW = Struct("cuda/one_row.cu", "OneRow")

# For each number of few lines in a tile: a block's threads, and a step's terms.
KERNELS = {8: (BLOCK, 32), 32: (SMALL_BLOCK, 16)}
CHAIN = {8: 128, 32: 256}  # terms added in registers; the bound grows with it
LONG_CHAIN = 2048  # for a 16-bit result, which leaves the bound far more room
VECTOR_BYTES, STREAM_STEP_BYTES = 16, 128
ROW_WARPS = 32  # that a multiprocessor holds, for a single row


def error_factor(chain: int, share: int, warps: int) -> float:
    """Bounds a total's error, over the sum of its terms' magnitudes, and the test's own rounding.

    A term meets the roundings of its own chain, of the chains in its warp's share, and of merging.
    """
    return math.ldexp(min(chain, share) + ceil_div(share, chain) + warps + 3, -53)


def sweep_fields(
    work: Reduction, blocks: Sequence[int], chain: int, share: int, team_warps: int
) -> Fields:
    """Those of FUSED but for its reduction. `share` is the most terms that one warp takes."""
    chain = chain if work.dtype.size > 2 else LONG_CHAIN
    return {
        "team_warps": team_warps,
        "many_blocks": blocks[0],
        "few_blocks": blocks[1],
        "chain": chain,
        "error_factor": error_factor(chain, share, team_warps),
    }


def lies_in_vectors(work: Reduction) -> bool:
    """Whether each line is a whole number of vectors, which are aligned if the first one is."""
    size = work.x_type.size
    steps = (step for axis in work.kept if axis.extent > 1 for step in (axis.x, axis.y))
    aligned = all(step % VECTOR_BYTES == 0 for step in (work.length * size, *steps))
    return aligned and work.run.x == work.run.y == size


def count_tiles(work: Reduction, height: int = WARP) -> tuple[int, int, int]:
    """Along the many, along the few, and over the batch."""
    many, few, *batch = work.kept
    return ceil_div(many.extent, WARP), ceil_div(few.extent, height), size_of(batch)


class FusedPlanner(Planner):
    def multiply_fused(self, work: Reduction) -> Job:
        height = 8 if work.kept[1].extent <= 16 else 32
        block, step = KERNELS[height]
        warps, tiles = block // WARP, count_tiles(work, height)
        # With few tiles, a whole block shares each; otherwise each warp has its own.
        scarce = math.prod(tiles) < warps * self.modules.device.multiprocessors
        team_warps = warps if scarce and work.length >= 2 * step else 1
        many_warps = warps if tiles[1] == 1 else 2
        in_block = (many_warps, warps // many_warps, 1) if team_warps == 1 else (1, 1, 1)
        blocks = [ceil_div(n, each) for n, each in zip(tiles, in_block, strict=True)]
        share = step * ceil_div(work.length, step * team_warps)
        parameters = FUSED(**sweep_fields(work, blocks, CHAIN[height], share, team_warps)).pack(
            many_warps=many_warps, reduction=work.fields(self._forced)
        )
        kernel = self.modules.function(Module("fused", work.x_type.name), f"tiles_of_{height}")
        return self._job(work, [Launch(kernel, math.prod(blocks), block, parameters)])

    def multiply_streamed(self, work: Reduction) -> Job:
        if not lies_in_vectors(work):
            return self.multiply_fused(work)
        if work.kept[1].extent == 1:
            return self._multiply_row(work)
        tiles, step = count_tiles(work, 8), STREAM_STEP_BYTES // work.x_type.size
        # A multiprocessor holds 16 warps, and it is best if all blocks start at once.
        warps = 8 if math.prod(tiles) <= 2 * self.modules.device.multiprocessors else 4
        share = step * ceil_div(work.length, step * warps)
        fields = sweep_fields(work, tiles, CHAIN[8], share, warps)
        parameters = FUSED.pack(**fields, reduction=work.fields(self._forced))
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
        parameters = work.pack(schedule, self._forced)
        return self._job(work, [Launch(kernel, blocks, warps * WARP, parameters)])
