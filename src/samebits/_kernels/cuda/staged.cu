// A fused product of one narrow element type (SB_ELEMENT) whose blocks stage their terms in shared
// memory. Each of a block's four warps has a tile, and SB_MANY_TILES of them lie along the many.
// If the depth is split, splits.cu finishes the product.
#include "cuda/panel.h"
#include "cuda/refine.h"
#include "cuda/split_tile.h"

using namespace sb;

#ifndef SB_BLOCKS
#define SB_BLOCKS 3
#endif
constexpr int kTiles = kSmallBlock / kWarp;
constexpr int kManyTiles = SB_MANY_TILES, kFewTiles = kTiles / kManyTiles;
constexpr int kStageBytes = (kManyTiles + kFewTiles) * kPanelBytes;

// The first sweep of the whole block, whose first tile is `corner`. One stage fills while the other
// is multiplied. A warp that has no lines only copies.
SB_INLINE void sweep_stages(const Buffers& b, const Fused& p, const TileIndex& first,
                            const Tile<4>& corner, bool has_lines, Board<4>& board,
                            Measures<4>& measures) {
  const Reduction& r = p.reduction;
  const BlockOperands in(b, r, corner.at, 0);
  Panels<kManyTiles> many(in.many, int(lesser<i64>(r.axes[0].extent - first.many, kManyTiles * kWarp)));
  Panels<kFewTiles> few(in.few, int(lesser<i64>(r.axes[1].extent - first.few, kFewTiles * kWarp)));
  char* const stages = reinterpret_cast<char*>(dynamic_words);
  const int warp = threadIdx.x / kWarp;
  const int many_at = warp % kManyTiles * kPanelBytes,
            few_at = (kManyTiles + warp / kManyTiles) * kPanelBytes;
  int left = corner.length, filling = 0;
  const auto fetch = [&] {
    many.fetch(stages + filling, left);
    few.fetch(stages + filling + kManyTiles * kPanelBytes, left);
  };

  fetch();
  bool adds = false;
  SB_NO_UNROLL
  do {
    double sum[8][4] = {};
    SB_NO_UNROLL
    for (int done = 0; done < int(p.chain) && left > 0; done += kPanelSide) {
      await_copies();
      const char* stage = stages + filling;
      filling = kStageBytes - filling, left -= kPanelSide;
#if !SB_NO_FETCH
      if (left > 0) fetch();
#else
      filling = 0;
#endif
      if (!has_lines) continue;
#if !SB_UNROLLED
      SB_NO_UNROLL
#else
      SB_UNROLL
#endif
      for (int half = 0; half < 2; ++half) {
        float x[4][4], y[4][4];
        many.read_patch(stage + many_at, half, x), few.read_patch(stage + few_at, half, y);
#if !SB_NO_INSPECT
        measures.inspect(x, y);
#endif
        add_patch<4>(sum, x, y, measures);
      }
    }
    hand_over(sum, board, adds);
    adds = true;
  } while (left > 0);
}

SB_KERNEL(staged_tiles, Fused, kSmallBlock, SB_BLOCKS) {
  __shared__ Board<4> boards[kTiles];
  const Reduction& r = p.reduction;
  const BlockPlace block(p);
  const u32 warp = threadIdx.x / kWarp, split = block.layer % u32(r.splits);
  const TileIndex first = {block.layer / u32(r.splits), i64(block.many) * kManyTiles * kWarp,
                           i64(block.few) * kFewTiles * kWarp};
  const TileIndex own = {first.batch, first.many + warp % kManyTiles * kWarp,
                         first.few + warp / kManyTiles * kWarp};
  const bool has_lines = own.many < r.axes[0].extent && own.few < r.axes[1].extent;
  Measures<4> measures(expects_ties(p));
  sweep_stages(b, p, first, first.tile(r, boards, split), has_lines, boards[warp], measures);
  if (!has_lines) return;
  const Tile<4> tile = own.tile(r, boards + warp, split);
  const double exact_size = measures.publish(tile);
  if (r.splits == 1) return finish_tile(b, p, tile, exact_size);
  save(tile.own(), exact_size, split_totals(b, r, own.number(r), split));
}
