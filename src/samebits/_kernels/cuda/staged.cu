// A fused product of one narrow element type (SB_ELEMENT) whose blocks stage their terms in shared
// memory. Each of a block's four warps has a tile, and SB_MANY_TILES of them lie along the many.
// If the depth is split, splits.cu finishes the product.
#include "cuda/panel.h"
#include "cuda/refine.h"
#include "cuda/split_tile.h"

using namespace sb;

constexpr int kTiles = kSmallBlock / kWarp;
constexpr int kManyTiles = SB_MANY_TILES, kFewTiles = kTiles / kManyTiles;
constexpr int kStageBytes = (kManyTiles + kFewTiles) * kPanelBytes;

// A block's place, and this warp's within it.
struct Places {
  TileIndex first, own;
  u32 split;

  SB_INLINE explicit Places(const Fused& p) {
    const BlockPlace block(p);
    const u32 warp = threadIdx.x / kWarp, splits = u32(p.reduction.splits);
    first = {block.layer / splits, i64(block.many) * kManyTiles * kWarp,
             i64(block.few) * kFewTiles * kWarp};
    own = {first.batch, first.many + warp % kManyTiles * kWarp,
           first.few + warp / kManyTiles * kWarp};
    split = block.layer % splits;
  }
  SB_INLINE int many_lines(const Reduction& r) const {
    return int(lesser<i64>(r.axes[0].extent - first.many, kManyTiles * kWarp));
  }
  SB_INLINE int few_lines(const Reduction& r) const {
    return int(lesser<i64>(r.axes[1].extent - first.few, kFewTiles * kWarp));
  }
  SB_INLINE bool has_lines(const Reduction& r) const {
    return own.many < r.axes[0].extent && own.few < r.axes[1].extent;
  }
};

// The first sweep of the whole block. One stage fills while the other is multiplied. A warp that
// has no lines only copies.
template <Copying Many, Copying Few>
SB_INLINE void sweep_stages(const Fused& p, const Places& places, const BlockOperands& in, int left,
                            Board<4>& board, Measures<4>& measures) {
  const Reduction& r = p.reduction;
  char* const stages = reinterpret_cast<char*>(dynamic_words);
  const int warp = threadIdx.x / kWarp;
  Panels<kManyTiles, Many> many(in.many, places.many_lines(r), stages, warp % kManyTiles);
  Panels<kFewTiles, Few> few(in.few, places.few_lines(r), stages + kManyTiles * kPanelBytes,
                             warp / kManyTiles);
  const bool has_lines = places.has_lines(r);
  int filling = 0;
  const auto fetch = [&] { many.fetch(filling, left), few.fetch(filling, left); };

  fetch();
  bool adds = false;
  SB_NO_UNROLL
  do {
    double sum[8][4] = {};
    SB_NO_UNROLL
    for (int done = 0; done < int(p.chain) && left > 0; done += kPanelSide) {
      await_copies();
      const int stage = filling;
      filling = kStageBytes - filling, left -= kPanelSide;
      if (left > 0) fetch();
      if (!has_lines) continue;
      SB_NO_UNROLL
      for (int half = 0; half < 2; ++half) {
        float x[4][4], y[4][4];
        many.read_patch(stage, half, x), few.read_patch(stage, half, y);
        add_patch<4>(sum, x, y, measures);
      }
    }
    hand_over(sum, board, adds);
    adds = true;
  } while (left > 0);
}

// With two blocks in place of three, ordinary data takes 6% longer, and refinement half as long.
SB_KERNEL(staged_tiles, Staged, kSmallBlock, 3) {
  __shared__ Board<4> boards[kTiles];
  const Reduction& r = p.reduction;
  if (r.splits > 1 && thread_index() == 0) *b.scratch<i64>(p.list_at) = 0;
  const Places places(p);
  Board<4>& board = boards[threadIdx.x / kWarp];
  const Tile<4> corner = places.first.tile(r, boards, places.split);
  const BlockOperands in(b, r, corner.at, 0);
  Measures<4> measures(false);
  // Any other instruction delays the tensor cores, so each pair of layouts has a loop of its own.
  const int length = corner.length;
  const Copying many = best_copying(in.many, places.many_lines(r), length),
                few = best_copying(in.few, places.few_lines(r), length);
  if (many == kByElements || few == kByElements) {
    sweep_stages<kByElements, kByElements>(p, places, in, length, board, measures);
  } else if (many == kAlong) {
    few == kAlong ? sweep_stages<kAlong, kAlong>(p, places, in, length, board, measures)
                  : sweep_stages<kAlong, kAcross>(p, places, in, length, board, measures);
  } else {
    few == kAlong ? sweep_stages<kAcross, kAlong>(p, places, in, length, board, measures)
                  : sweep_stages<kAcross, kAcross>(p, places, in, length, board, measures);
  }
  if (!places.has_lines(r)) return;
  const Tile<4> tile = places.own.tile(r, &board, places.split);
  const double exact_size = measures.publish(tile);
  if (r.splits == 1) return finish_tile(b, p, tile, exact_size);
  save(board, split_totals(b, p, places.own.number(r), places.split));
}
