// What the kernels of a product share when its depth is split among blocks. Tiles of 32 by 32 are
// numbered along the many, then along the few, and then over the batch.
#pragma once

#include "cuda/sweep.h"

namespace sb {

struct Staged : Fused {
  i64 tiles;  // over all batches
  i64 totals_at;
  // Open elements of strided lines are listed, if they are this few, and summed in so many pieces.
  i64 most_listed, listed_pieces;
  i64 list_at;  // their count, which may pass that limit, and then their numbers
};

// What the first sweep leaves of one split of one tile.
struct SplitTotals {
  double totals[kWarp][kWarp];  // by few line, then by many line
  double norms[2 * kWarp];      // the many, then the few
};

struct TileIndex {
  i64 batch, many, few;  // the first lines

  SB_INLINE static u32 count(const Reduction& r, int axis) {
    return u32((r.axes[axis].extent + kWarp - 1) / kWarp);
  }
  SB_INLINE static TileIndex of(const Reduction& r, u32 number) {
    const u32 row = number / count(r, 0);
    return {row / count(r, 1), i64(number % count(r, 0)) * kWarp, i64(row % count(r, 1)) * kWarp};
  }
  SB_INLINE i64 number(const Reduction& r) const {
    return (batch * count(r, 1) + few / kWarp) * count(r, 0) + many / kWarp;
  }
  SB_INLINE Tile<4> tile(const Reduction& r, Board<4>* board, i64 split) const {
    Tile<4> tile = tile_at(r, board, batch, many, few);
    const Range terms = r.split(split);
    tile.at = advanced(tile.at, r.run.stride, terms.begin), tile.length = int(terms.size());
    return tile;
  }
};

SB_INLINE SplitTotals& split_totals(const Buffers& b, const Staged& p, i64 tile, i64 split) {
  return b.scratch<SplitTotals>(p.totals_at)[tile * p.reduction.splits + split];
}

struct alignas(16) FourTotals {
  double of[4];
};

SB_INLINE void save(const Board<4>& board, SplitTotals& saved) {
  const Seat seat;
  const int lane = threadIdx.x % kWarp;
  SB_UNROLL
  for (int r = 0; r < 8; ++r) {
    const auto& of = board.totals[r];
    write(reinterpret_cast<char*>(&saved.totals[8 * seat.quarter + r][4 * seat.group]),
          FourTotals{{of[0][lane], of[1][lane], of[2][lane], of[3][lane]}});
  }
  saved.norms[lane] = board.norms[lane], saved.norms[kWarp + lane] = board.norms[kWarp + lane];
}

}  // namespace sb
