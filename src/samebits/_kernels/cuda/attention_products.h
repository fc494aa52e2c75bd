// Attention's products of matrices: sums on float64 tensor cores, and the rounding test.
#pragma once

#include "cuda/attention_repairs.h"
#include "cuda/attention_stages.h"

namespace sb {

// The measures of four neighbouring lines.
struct alignas(16) Measures {
  Measure of[4];
};

// A size whose float32 sum has overflowed is below this. Only a sum that is not finite meets NaN.
SB_INLINE double size_bound(float size) { return is_finite(size) ? size : 0x1p151; }

// Rounds and stores a lane's sums. left(i) and right(j) give the measures of its lines.
template <class Left, class Right>
SB_INLINE void finish(const TileProduct& p, const Tile& tile, Sums& sums, double* kept,
                      const Results& results, Left left, Right right) {
  const int lane = threadIdx.x % kWarp;
  double factors[4];
  SB_UNROLL
  for (int i = 0; i < 4; ++i) factors[i] = size_bound(left(i).size) * p.error_factor;
  u32 open = p.forced ? ~0u : 0;
  SB_UNROLL
  for (int half = 0; half < 8; half += 4) {
    double sizes[4];  // rounded up to their high words, which are then all that an element selects
    SB_UNROLL
    for (int j = 0; j < 4; ++j)
      sizes[j] = real_of((bits_of(size_bound(right(half + j).size)) + 0xffffffff) >> 32 << 32);
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      Floats values;
      SB_UNROLL
      for (int j = 0; j < 4; ++j) {
        const int e = 8 * i + half + j;
        const bool is_exact = left(i).span <= kExactSpan - right(half + j).span;
        const double size = real_of(i64(is_exact ? 0 : int(bits_of(sizes[j]) >> 32)) << 32);
        values.at[j] = float(fused(factors[i], size, sums[e]));
        if (bit_cast<u32>(float(fused(-factors[i], size, sums[e]))) != bit_cast<u32>(values.at[j]))
          open |= 1u << e;
      }
      four(&results.of(lane, 8 * i + half), 0) = values;
    }
  }
  if (__ballot_sync(kWholeWarp, open != 0) == 0) return;
  SB_UNROLL
  for (int e = 0; e < 32; ++e) kept[e] = sums[e];
  repair(p, tile, kept, open, results);
}

// A block takes a strip of tiles side by side, each as one run of terms.
SB_INLINE void multiply_strip(const Buffers& b, const TileProduct& p) {
  const u32 down = tiles_for(p.rows),
            strips = (tiles_for(p.columns) + u32(p.strip) - 1) / u32(p.strip);
  const u32 head = blockIdx.x / (down * strips), index = blockIdx.x % (down * strips);
  const int row = kTile * (down - 1 - index / strips),
            first = kTile * int(p.strip) * (index % strips);
  const int end =
      skips(b, p.skipping) ? lesser<int>(p.columns, p.first_row + row + kTile) : p.columns;
  if (first >= end) return;
  const u32 key_head = head / u32(p.group);
  const Tile strip = {Lines::rows(b, p.left, head, row, 0),
                      Lines::rows(b, p.right, key_head, first, kTile * p.right.pitch),
                      lesser<int>(p.strip, tiles_for(end - first)), whole_steps(p.terms)};
  Stages<kPairs> stages(strip);
  const int lane = threadIdx.x % kWarp;
  SB_NO_UNROLL
  for (int column = first; column < first + strip.runs * kTile; column += kTile) {
    const Tile tile = {strip.left,
                       Lines::rows(b, p.right, key_head, column, 0),
                       1,
                       strip.run,
                       int(p.rows) - row,
                       int(p.columns) - column};
    const bool works = tile.has(0, 0);
    Sums sums = {};
    SB_NO_UNROLL
    for (int term = 0; term < strip.run; term += kStep)
      stages.add_step(sums, works, false, [](auto&, auto&) {});
    if (!works) continue;
    const auto measures = [&](const Matrices& x, u32 own_head, int line) {
      return *reinterpret_cast<const Measures*>(x.measures(b, own_head) + line);
    };
    const Measures left = measures(p.left, head, row + Tile::row_of(lane, 0));
    const Measures right[2] = {measures(p.right, key_head, column + Tile::column_of(lane, 0)),
                               measures(p.right, key_head, column + Tile::column_of(lane, 4))};
    const Results results = {p.result.of(b, head) + row * p.result.pitch + column,
                             int(p.result.pitch)};
    double kept[32];
    finish(
        p, tile, sums, kept, results, [&](int i) { return left.of[i]; },
        [&](int j) { return right[j / 4].of[j % 4]; });
  }
}

// What takes the place of the stages when a tile's sums are complete.
struct Board {
  static constexpr int kPitch = kTile + 4;
  Floats sizes[2][2][kTile / 4];  // by factor, and by the warp that measured them
  float results[kTile * kPitch];
};

static_assert(sizeof(Board) <= 4 * sizeof(Panel<true>));

// Eight lanes store each row of a warp's results.
SB_INLINE void store(const Buffers& b, const TileProduct& p, const Tile& tile, Board& board,
                     i64 first_line, int first_column) {
  const int lane = threadIdx.x % kWarp;
  const int first = Tile::row_of(0, 0) + lane / 8, column = Tile::column_of(0, 0) + lane % 8 * 4;
  char* out = (p.output == 0 ? b.out : b.further[p.output - 1]) + p.result.at;
  SB_NO_UNROLL
  for (int row = first; row < lesser(first + kWarp, tile.rows); row += 4) {
    const i64 line = first_line + row;
    Floats values = four(board.results + row * Board::kPitch, column);
    if (p.totals_at != 0) {
      const float total = b.scratch<float>(p.totals_at)[line];
      SB_UNROLL
      for (float& value : values.at) value /= total;
    }
    u32 bits[4];
    SB_UNROLL
    for (int j = 0; j < 4; ++j) bits[j] = bits_in<SB_ELEMENT>(values.at[j] * float(p.scale));
    char* to = out + (line * p.columns + first_column + column) * kElementBytes;
    if (column + 4 <= tile.columns && reinterpret_cast<u64>(to) % sizeof(Quad) == 0) {
      write(to, Quad::of(bits));
      continue;
    }
    SB_UNROLL
    for (int j = 0; j < 4; ++j) {
      if (column + j < tile.columns) store_bits(SB_ELEMENT, to + j * kElementBytes, bits[j]);
    }
  }
}

// Leaves the sums, and this lane's share of the sizes of its lines. `chains` is in memory.
template <int F>
SB_INLINE void multiply(const Tile& tile, bool cleans, Sums& sums, volatile double* chains,
                        Floats (&sizes)[2]) {
  const auto measure = [&](auto& left, auto& right) {
    SB_UNROLL
    for (int i = 0; i < 16; ++i) {
      sizes[0].at[i % 4] += magnitude(left.at(i / 4, i % 4));
      sizes[1].at[i % 4] = maximum(magnitude(right.at(i / 4, i % 4)), sizes[1].at[i % 4]);
    }
  };
  Stages<F> stages(tile);
  const bool works = tile.has(0, 0);
  const int steps = tile.runs * tile.run / kStep;
  SB_NO_UNROLL
  for (int step = 0;;) {
    SB_NO_UNROLL
    for (const int end = lesser(step + kChainSteps, steps); step < end; ++step)
      stages.add_step(sums, works, cleans, measure);
    if (step > kChainSteps) {
      SB_UNROLL
      for (int e = 0; e < 32; ++e) sums[e] += chains[e];
    }
    if (step == steps) return;
    SB_UNROLL
    for (int e = 0; e < 32; ++e) chains[e] = sums[e], sums[e] = 0;
  }
}

// A block takes one tile. Where tiles differ in their terms, those with most go first, and
// otherwise a head's go together.
template <int F>
SB_INLINE void sum_tile(const Buffers& b, const TileProduct& p, u32 index) {
  const u32 across = tiles_for(p.columns), down = tiles_for(p.rows), heads = u32(p.heads);
  const int column = kTile * (index % across);
  index /= across;
  if (index >= heads * down) return;
  const bool skipping = skips(b, p.skipping);
  const u32 head = skipping ? index % heads : index / down,
            rank = skipping ? index / heads : index % down;
  const int row = kTile * (F == kOverKeys ? down - 1 - rank : rank);
  Tile tile;
  if constexpr (F == kOverKeys) {
    const int end = skipping ? lesser<int>(p.terms, p.first_row + row + kTile) : p.terms;
    tile = {Lines::rows(b, p.left, head, row, 0),
            Lines::columns(b, p.right, head / u32(p.group), column, 0), 1, whole_steps(end)};
  } else {
    // The planner skips only where there are no more keys than queries, so some terms remain.
    const int first = skipping ? row : 0, runs = int(p.group);
    tile = {Lines::columns(b, p.left, head * runs, row, first),
            Lines::columns(b, p.right, head * runs, column, first), runs,
            whole_steps(p.terms - first)};
  }
  tile.rows = int(p.rows) - row, tile.columns = int(p.columns) - column;

  Sums sums = {};
  double kept[32];
  Floats sizes[2] = {};
  multiply<F>(tile, p.cleans && !are_moderate(b), sums, kept, sizes);
  SB_UNROLL
  for (int i = 0; i < 8; ++i) {
    float &left = sizes[0].at[i % 4], &right = sizes[1].at[i % 4];
    left += __shfl_xor_sync(kWholeWarp, left, 1 + i / 4);
    right = maximum(__shfl_xor_sync(kWholeWarp, right, 1 + i / 4), right);
  }
  Board& board = *reinterpret_cast<Board*>(dynamic_words);
  const int lane = threadIdx.x % kWarp, warp = Tile::warp(), line = Tile::first_line(lane / 4);
  __syncthreads();
  if (lane % 4 == 0) {
    board.sizes[0][warp % 2][(warp / 2 * kWarp + line) / 4] = sizes[0];
    board.sizes[1][warp / 2][(warp % 2 * kWarp + line) / 4] = sizes[1];
  }
  __syncthreads();
  if (!tile.has(0, 0)) return;
  const auto part = [&](int factor, int of, int own) {
    return board.sizes[factor][of][own / 4].at[own % 4];
  };
  const auto left = [&](int i) {
    const int own = Tile::row_of(lane, 8 * i);
    return Measure{part(0, 0, own) + part(0, 1, own), kUnknownSpan};
  };
  const auto right = [&](int j) {
    const int own = Tile::column_of(lane, j);
    return Measure{maximum(part(1, 0, own), part(1, 1, own)), kUnknownSpan};
  };
  finish(p, tile, sums, kept, {board.results, Board::kPitch}, left, right);
  __syncwarp();
  store(b, p, tile, board, head * p.result.head_rows + p.first_row + row, column);
}

}  // namespace sb
