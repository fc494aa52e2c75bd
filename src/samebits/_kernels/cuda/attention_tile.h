// A tile of one of attention's products of matrices in the workspace. A block takes the tile, and
// each of its four warps a quarter of that.
#pragma once

#include "cuda/attention.h"
#include "cuda/tensor.h"

namespace sb {

enum Form : int {
  kPairs,        // of each query with each key, over their features; into the workspace
  kOverKeys,     // weights times a matrix with a row for each key; into an output
  kOverQueries,  // transposed weights times one with a row for each query, of a whole group
};

// What bounds the sums of products with a line.
struct Measure {
  float size;  // a left line's sum of magnitudes, or a right one's largest
  int span;    // size < 2^span times a power of two that divides every entry
};

// Two lines whose spans add up to no more multiply exactly. One bit is for a size's own roundings.
constexpr int kExactSpan = 52, kUnknownSpan = 1000;

// In the workspace, with `pitch` floats from row to row. An operand's rows have measures too.
struct Matrices {
  i64 at, head_size, pitch, measures_at, head_rows;

  SB_INLINE float* of(const Buffers& b, i64 head) const {
    return b.scratch<float>(at) + head * head_size;
  }
  SB_INLINE Measure* measures(const Buffers& b, i64 head) const {
    return b.scratch<Measure>(measures_at) + head * head_rows;
  }
};

struct TileProduct {
  Matrices left, right, result;
  i64 heads, group, first_row, rows, columns, terms, skipping, forced;
  i64 cleans;  // entries of `right` that are not finite count as zeros
  i64 strip;   // the tiles of a block
  i64 output, totals_at;
  double scale;  // of an output, after any division by the totals
  double error_factor;
};

// The lines of one factor that a tile needs. Their terms are a run from each of some heads.
struct Lines {
  const float* first;
  int line_step, term_step;
  i64 next_run;

  static SB_INLINE Lines rows(const Buffers& b, const Matrices& x, u32 head, int row,
                              i64 next_run) {
    return {x.of(b, head) + row * x.pitch, int(x.pitch), 1, next_run};
  }
  static SB_INLINE Lines columns(const Buffers& b, const Matrices& x, u32 head, int column,
                                 int term) {
    return {x.of(b, head) + term * x.pitch + column, 1, int(x.pitch), x.head_size};
  }
  SB_INLINE const float* at(int line, int term) const {
    return first + line * line_step + i64(term) * term_step;
  }
  SB_INLINE Factors of(int line) const { return {at(line, 0), 4 * term_step, 4 * next_run}; }
};

struct Tile {
  Lines left, right;
  int runs, run;
  int rows, columns;  // how far the product goes on from its start

  static SB_INLINE int warp() { return threadIdx.x / kWarp; }
  // Of the four that a group of lanes brings. This order lets four lanes store neighbouring sums.
  static SB_INLINE int first_line(int group) { return group % 2 * 16 + group / 2 * 4; }
  // Of a lane's sum e, within the tile.
  static SB_INLINE int row_of(int lane, int e) {
    return warp() / 2 * kWarp + first_line(lane / 4) + e / 8;
  }
  static SB_INLINE int column_of(int lane, int e) {
    return warp() % 2 * kWarp + lane % 4 * 4 + e % 8 / 4 * 16 + e % 4;
  }
  SB_INLINE bool has(int lane, int e) const {
    return row_of(lane, e) < rows && column_of(lane, e) < columns;
  }
};

// A lane's sums, as `multiply_add` holds them.
struct Sums {
  double of[8][4];

  SB_INLINE double& operator[](int e) { return of[e % 8][e / 8]; }
};

// Where a tile's rounded sums go.
struct Results {
  float* first;
  int pitch;

  SB_INLINE float& of(int lane, int e) const {
    return first[Tile::row_of(lane, e) * pitch + Tile::column_of(lane, e)];
  }
};

}  // namespace sb
