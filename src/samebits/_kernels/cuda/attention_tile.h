// A tile of one of attention's products of matrices in the workspace. A block takes the tile, and
// each of its four warps a quarter of that.
#pragma once

#include "cuda/attention.h"
#include "cuda/tensor.h"

#ifndef SB_STAGED
#define SB_STAGED float
#define SB_CHAIN 8
#define SB_BLOCKS 3
#define SB_ROW_BLOCKS 8
#define SB_MEASURES 1
#endif

namespace sb {

enum Form : int {
  kPairs,        // of each query with each key, over their features; into the workspace
  kOverKeys,     // weights times a matrix with a row for each key; into an output
  kOverQueries,  // transposed weights times one with a row for each query, of a whole group
};

// In the workspace, with `pitch` floats from row to row.
struct Matrices {
  i64 at, head_size, pitch;

  SB_INLINE float* of(const Buffers& b, i64 head) const {
    return b.scratch<float>(at) + head * head_size;
  }
};

struct TileProduct {
  Matrices left, right, result;  // in an output, `head_size` counts rows
  i64 group, first_row, rows, columns, terms, skipping, forced;
  i64 cleans;  // entries of `right` that are not finite count as zeros
  i64 output, totals_at;
  double scale;  // of a result that has no totals to be divided by
  double error_factor;
};

// The lines of one factor that a tile needs. Their terms are a run from each of some heads.
struct Lines {
  const float* first;
  int line_step, term_step;
  i64 next_run;

  SB_INLINE const float* at(int line, int term) const {
    return first + line * line_step + i64(term) * term_step;
  }
  SB_INLINE Factors of(int line) const { return {at(line, 0), 4 * term_step, 4 * next_run}; }
};

struct Tile {
  Lines left, right;
  int runs, run;
  u32 head;
  int row, column, rows, columns;  // where it starts, and how far the product goes on from there

  static SB_INLINE int warp() { return threadIdx.x / kWarp; }
  // Of a lane's sum e, within the tile.
  static SB_INLINE int row_of(int lane, int e) { return warp() / 2 * kWarp + lane / 4 * 4 + e / 8; }
  static SB_INLINE int column_of(int lane, int e) {
    return warp() % 2 * kWarp + lane % 4 * 8 + e % 8;
  }
  SB_INLINE bool has(int lane, int e) const {
    return row_of(lane, e) < rows && column_of(lane, e) < columns;
  }
};

// A head's tiles run together, to share the cache, and those with most terms go first.
template <int F>
SB_INLINE Tile find_tile(const Buffers& b, const TileProduct& p, bool skipping) {
  const u32 across = u32(p.columns + kTile - 1) / kTile, down = u32(p.rows + kTile - 1) / kTile;
  const u32 head = blockIdx.x / (across * down), index = blockIdx.x % (across * down);
  const int row = kTile * (F == kOverKeys ? down - 1 - index / across : index / across);
  const int column = kTile * (index % across);
  const int first = F == kOverQueries && skipping ? row : 0;
  const int end =
      F == kOverKeys && skipping ? lesser<int>(p.terms, p.first_row + row + kTile) : p.terms;
  const int runs = F == kOverQueries ? int(p.group) : 1;
  const auto lines = [&](const Matrices& x, u32 own_head, int line, bool are_columns) {
    const int line_step = are_columns ? 1 : int(x.pitch),
              term_step = are_columns ? int(x.pitch) : 1;
    return Lines{x.of(b, own_head) + i64(line) * line_step + i64(first) * term_step, line_step,
                 term_step, x.head_size};
  };
  return {
      lines(p.left, head * runs, row, F == kOverQueries),
      lines(p.right, F == kOverQueries ? head * runs : head / u32(p.group), column, F != kPairs),
      runs,
      greater(end - first + kStep - 1, 0) / kStep * kStep,
      head,
      row,
      column,
      int(p.rows) - row,
      int(p.columns) - column};
}

// A lane's sums, as `multiply_add` holds them.
struct Sums {
  double of[8][4];

  SB_INLINE double& operator[](int e) { return of[e % 8][e / 8]; }
};

// A warp's rounded sums, in shared memory. The order of the fours keeps rows apart in the banks.
struct Results {
  Floats fours[kWarp][kWarp / 4];

  SB_INLINE Floats& four(int row, int column) {
    return fours[row % kWarp][column % kWarp / 4 ^ row / 4 % 2];
  }
  SB_INLINE float& of(int lane, int e) {
    return four(Tile::row_of(lane, e), Tile::column_of(lane, e)).at[e % 4];
  }
};

}  // namespace sb
