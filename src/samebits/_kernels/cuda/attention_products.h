// Attention's products of matrices: sums on float64 tensor cores, and the rounding test.
#pragma once

#include "cuda/attention_repairs.h"

namespace sb {

// A thread's four lines of one factor, as far as it has read them.
struct Measure {
  float size[4] = {};  // the left factor's sum of magnitudes, or the right one's largest
  u32 least[4] = {~0u, ~0u, ~0u, ~0u};  // twice the least nonzero magnitude's bits, less one
  u32 ones = 0;
};

// Four terms of four lines, as four vectors that run along the lines or across them.
template <bool Across>
struct Patch {
  Floats vectors[4];

  SB_INLINE float& at(int term, int line) {
    return Across ? vectors[term].at[line] : vectors[line].at[term];
  }
  SB_INLINE void fetch(const float* from, const Lines& lines) {
    const int pitch = Across ? lines.term_step : lines.line_step;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) vectors[i] = *reinterpret_cast<const Floats*>(from + i * pitch);
  }
};

// One term of four lines, in the vectors that shared memory serves best.
using Staged = SB_STAGED;
constexpr int kPerVector = 16 / sizeof(Staged);
struct alignas(16) Vector {
  Staged at[kPerVector];
};
using StagedPatches = Vector[16 / kPerVector][kWarp];

struct LineBound {
  double size;
  int span;  // size < 2^span times a power of two that divides every entry
};

union Board {
  StagedPatches steps[2][2][4];  // by turn, factor, and the warp that brought them
  struct {
    Floats sizes[8][2 * kTile / 4], grains[8][2 * kTile / 4];
    LineBound bounds[2 * kTile];
    Results results[4];
  } lines;
};

template <bool Left, bool Across>
SB_INLINE void stage(Patch<Across>& patch, bool cleans, Measure& measure, StagedPatches& to) {
  if (cleans) {
    SB_UNROLL
    for (int i = 0; i < 16; ++i) patch.at(i / 4, i % 4) = finite_or_zero(patch.at(i / 4, i % 4));
  }
  SB_UNROLL
  for (int v = 0; v < 16 / kPerVector; ++v) {
    Vector vector;
    SB_UNROLL
    for (int i = 0; i < kPerVector; ++i) {
      const int place = v * kPerVector + i, line = Across ? place % 4 : place / 4;
      const float x = patch.vectors[place / 4].at[place % 4];
      float& size = measure.size[line];
#if SB_MEASURES
      size = Left ? size + magnitude(x) : maximum(magnitude(x), size);
      measure.least[line] = lesser(measure.least[line], 2 * bit_cast<u32>(x) - 1);
      measure.ones |= bit_cast<u32>(x);
#endif
      vector.at[i] = x;
    }
    to[v][threadIdx.x % kWarp] = vector;
  }
}

// Terms 2 pair and 2 pair + 1 of this lane's patch.
template <bool Across>
SB_INLINE void unstage(const StagedPatches& from, int pair, double (&entries)[2][4]) {
  SB_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int term = 2 * pair + i / 4, line = i % 4;
    const int place = Across ? 4 * term + line : 4 * line + term;
    const Vector vector = from[place / kPerVector][threadIdx.x % kWarp];
    entries[i / 4][line] = vector.at[place % kPerVector];
  }
}

SB_INLINE Board& board() { return *reinterpret_cast<Board*>(dynamic_words); }

// Each warp brings 16 terms of 32 lines of both factors, a step ahead of the arithmetic.
template <int F>
SB_INLINE void multiply(const Tile& tile, bool cleans, Sums& sums, volatile double* chains,
                        Measure& of_left, Measure& of_right) {
  constexpr bool kLeftAcross = F == kOverQueries, kRightAcross = F != kPairs;
  const Seat seat;
  const int warp = Tile::warp();
  const int line = warp % 2 * kWarp + 4 * seat.group, term = warp / 2 * 16 + 4 * seat.quarter;
  const float *left = tile.left.at(line, term), *right = tile.right.at(line, term);
  Patch<kLeftAcross> left_patch;
  Patch<kRightAcross> right_patch;
  int taken = 0;
  const auto fetch = [&] {
    left_patch.fetch(left, tile.left), right_patch.fetch(right, tile.right);
    left += kStep * tile.left.term_step, right += kStep * tile.right.term_step;
    if (F == kOverQueries && (taken += kStep) == tile.run) {
      left += tile.left.next_run - i64(taken) * tile.left.term_step;
      right += tile.right.next_run - i64(taken) * tile.right.term_step;
      taken = 0;
    }
  };
  const auto add_chains = [&] {
    SB_UNROLL
    for (int e = 0; e < 32; ++e) sums[e] += chains[e];
  };
  const int steps = tile.runs * tile.run / kStep;
  const bool idle = !tile.has(0, 0);
  if (steps > 0) fetch();
  SB_NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    auto& staged = board().steps[step % 2];
    stage<true>(left_patch, false, of_left, staged[0][warp]);
    stage<false>(right_patch, F != kPairs && cleans, of_right, staged[1][warp]);
    if (step + 1 < steps) fetch();
    __syncthreads();
    if (idle) continue;
    SB_UNROLL
    for (int part = 0; part < 4; ++part) {
      double many[2][4], few[2][4];
      unstage<kLeftAcross>(staged[0][part / 2 * 2 + warp / 2], part % 2, many);
      unstage<kRightAcross>(staged[1][part / 2 * 2 + warp % 2], part % 2, few);
      multiply_add<4>(sums.of, many, few);
    }
    if (F != kPairs && (step + 1) % SB_CHAIN == 0 && step + 1 < steps) {
      if (step >= SB_CHAIN) add_chains();
      SB_UNROLL
      for (int e = 0; e < 32; ++e) chains[e] = sums[e], sums[e] = 0;
    }
  }
  if (F != kPairs && steps > SB_CHAIN && !idle) add_chains();
}

// Eight threads have measured each line.
SB_INLINE void bound_lines(const Measure& left, const Measure& right, double error_factor) {
  auto& lines = board().lines;
  const Seat seat;
  __syncthreads();
  SB_UNROLL
  for (int side = 0; side < 2; ++side) {
    const Measure& measure = side == 0 ? left : right;
    const int zeros = __ffs(measure.ones | 1 << 23) - 1;
    Floats sizes, grains;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      sizes.at[i] = measure.size[i];
      grains.at[i] = bit_cast<float>((measure.least[i] >> 24) + zeros);
    }
    const int part = Tile::warp() / 2 * 4 + seat.quarter;
    const int four = (side * kTile / 4 + Tile::warp() % 2 * 8 + seat.group) ^ 2 * seat.quarter;
    lines.sizes[part][four] = sizes, lines.grains[part][four] = grains;
  }
  __syncthreads();
  const bool is_left = threadIdx.x < kTile;
  float size = 0;
  int grain = 1000;  // 2^(grain - 150) divides every entry
  SB_UNROLL
  for (int part = 0; part < 8; ++part) {
    const int four = threadIdx.x / 4 ^ part % 4 * 2;
    const float more = lines.sizes[part][four].at[threadIdx.x % 4];
    size = is_left ? size + more : greater(size, more);
    grain = lesser(grain, bit_cast<int>(lines.grains[part][four].at[threadIdx.x % 4]));
  }
  const int span = is_finite(size) ? int(bit_cast<u32>(size) >> 23) + 24 - grain : 1000;
  lines.bounds[threadIdx.x] = {is_left ? size * error_factor : size, span};
  __syncthreads();
}

// Returns this lane's open sums.
SB_INLINE u32 round_sums(Sums& sums, Results& results) {
  const int lane = threadIdx.x % kWarp;
  u32 open = 0;
  SB_UNROLL
  for (int first = 0; first < 32; first += 4) {
    const LineBound left = board().lines.bounds[Tile::row_of(lane, first)];
    Floats values;
    SB_UNROLL
    for (int e = first; e < first + 4; ++e) {
      const LineBound right = board().lines.bounds[kTile + Tile::column_of(lane, e)];
      const double radius = left.span + right.span <= 52 ? 0 : left.size * right.size;
      const Settled result = settle_interval(kFloat32, {sums[e], radius});
      values.at[e % 4] = bit_cast<float>(u32(result.bits));
      open |= u32(!result.settled) << e;
    }
    results.four(Tile::row_of(lane, first), Tile::column_of(lane, first)) = values;
  }
  return open;
}

// Eight lanes store each row.
template <int F>
SB_INLINE void store(const Buffers& b, const TileProduct& p, const Tile& tile, Results& results) {
  const int lane = threadIdx.x % kWarp;
  const int first = Tile::row_of(0, 0) + lane / 8, column = Tile::column_of(0, 0) + lane % 8 * 4;
  if constexpr (F == kPairs) {
    float* to = p.result.of(b, tile.head) + (tile.row + first) * p.result.pitch + tile.column;
    SB_UNROLL
    for (int i = 0; i < kWarp; i += 4, to += 4 * p.result.pitch)
      four(to, column) = results.four(lane / 8 + i, column);
  } else {
    char* out = (p.output == 0 ? b.out : b.further[p.output - 1]) + p.result.at;
    const bool divides = F == kOverKeys && p.totals_at != 0;
    SB_NO_UNROLL
    for (int row = first; row < lesser(first + kWarp, tile.rows); row += 4) {
      const i64 line = tile.head * p.result.head_size + p.first_row + tile.row + row;
      const float factor = divides ? b.scratch<float>(p.totals_at)[line] : float(p.scale);
      const Floats values = results.four(row, column);
      u32 bits[4];
      SB_UNROLL
      for (int j = 0; j < 4; ++j)
        bits[j] = element_bits(divides ? values.at[j] / factor : values.at[j] * factor);
      char* to = out + (line * p.columns + tile.column + column) * kElementBytes;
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
}

template <int F>
SB_INLINE void multiply_tile(const Buffers& b, const TileProduct& p) {
  const bool skipping = skips(b, p.skipping);
  const Tile tile = find_tile<F>(b, p, skipping);
  if (F == kPairs && skipping && tile.column > p.first_row + tile.row) return;
  Sums sums = {};
  double kept[32];  // in memory, as it is seldom touched
  Measure left, right;
  multiply<F>(tile, p.cleans, sums, kept, left, right);
  bound_lines(left, right, p.error_factor);
  if (!tile.has(0, 0)) return;
  Results& results = board().lines.results[Tile::warp()];
  const u32 open = round_sums(sums, results) | (p.forced ? ~0u : 0);
  if (__ballot_sync(kWholeWarp, open != 0) != 0) {
    SB_UNROLL
    for (int e = 0; e < 32; ++e) kept[e] = sums[e];
    repair(p, tile, kept, open, results);
  }
  __syncwarp();
  store<F>(b, p, tile, results);
}

}  // namespace sb
