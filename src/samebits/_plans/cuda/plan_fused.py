"""The grid of a fused product; see _kernels/cuda/fused.cu and sweep.h."""

import math

from samebits._core.layout import ceil_div, size_of
from samebits._core.schema import Struct
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, Planner
from samebits._plans.work.reduction import Reduction

# For each number of few lines in a tile: a block's threads, and a step's terms.
KERNELS = {8: (BLOCK, 32), 32: (SMALL_BLOCK, 16)}
CHAIN = {8: 128, 32: 256}  # terms added in registers; the bound grows with it


def error_factor(chain: int, chains: int, warps: int) -> float:
    """Bounds a total's error, over the sum of its terms' magnitudes, and the test's own rounding.

    A term meets the roundings of its own chain, of its warp's chains in two sweeps, and of merging.
    """
    return math.ldexp(chain + 2 * chains + warps + 3, -53)


class FusedPlanner(Planner):
    def multiply_fused(self, work: Reduction) -> Job:
        many, few = (axis.extent for axis in work.kept[:2])
        height = 8 if few <= 16 else 32
        block, step = KERNELS[height]
        warps, batch = block // WARP, size_of(work.kept[2:])
        tiles = ceil_div(many, WARP), ceil_div(few, height)
        # With few tiles, a whole block shares each; otherwise each warp has its own.
        scarce = math.prod(tiles) * batch < warps * self.modules.device.multiprocessors
        team_warps = warps if scarce and work.length >= 2 * step else 1
        many_warps = warps if tiles[1] == 1 else 2
        in_block = (many_warps, warps // many_warps) if team_warps == 1 else (1, 1)
        blocks = [ceil_div(n, each) for n, each in zip(tiles, in_block, strict=True)]
        chain = CHAIN[height]
        share = step * ceil_div(work.length, step * team_warps)
        parameters = Struct("cuda/sweep.h", "Fused")(reduction=work.fields(self._forced)).pack(
            team_warps=team_warps,
            many_warps=many_warps,
            many_blocks=blocks[0],
            few_blocks=blocks[1],
            chain_steps=chain // step,
            error_factor=error_factor(min(chain, share), ceil_div(share, chain), team_warps),
        )
        kernel = self.modules.function(Module("fused", work.x_type.name), f"tiles_of_{height}")
        return self._job(work, [Launch(kernel, math.prod(blocks) * batch, block, parameters)])
