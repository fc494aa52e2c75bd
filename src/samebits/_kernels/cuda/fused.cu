// A whole product of one narrow element type (SB_ELEMENT) in one launch, with no workspace: float64
// sums on tensor cores, the rounding test, and whatever else the test asks for. The result and any
// addend share that type, or float32.
#include "cuda/refine.h"

using namespace sb;

template <int N, int Warps>
SB_INLINE void multiply_tile(const Buffers& b, const Fused& p) {
  __shared__ Board<N> boards[Warps];
  const BlockPlace block(p);
  const u32 warp = threadIdx.x / kWarp, many_warps = u32(p.many_warps);
  const bool alone = p.team_warps == 1;
  const i64 many = alone ? i64(block.many) * many_warps + warp % many_warps : block.many;
  const i64 few = alone ? i64(block.few) * (Warps / many_warps) + warp / many_warps : block.few;
  Tile<N> tile =
      tile_at(p.reduction, boards + (alone ? warp : 0), block.layer, many * kWarp, few * 8 * N);
  if (!alone) tile.warp = int(warp), tile.warps = Warps;
  if (tile.many <= 0 || tile.few <= 0) return;
  finish_tile(b, p, tile, sweep_and_measure(b, p, tile));
}

SB_KERNEL(tiles_of_8, Fused, kBlock, 1) { multiply_tile<1, kBlock / kWarp>(b, p); }
SB_KERNEL(tiles_of_32, Fused, kSmallBlock, 2) { multiply_tile<4, kSmallBlock / kWarp>(b, p); }
