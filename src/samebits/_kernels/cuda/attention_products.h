// Attention's products of matrices in the workspace, on float64 tensor cores. A block takes a tile
// of the result, and each of its four warps a quarter of that.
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

struct Product {
  Matrices left, right, result;
  i64 heads, group, rows, columns, terms, skipping, forced;
  i64 cleans;  // entries of `right` that are not finite count as zeros
  i64 output, totals_at;
  double scale;  // of a result that has no totals to be divided by
  double error_factor;
};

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
  SB_INLINE void fetch(const float* from, int pitch) {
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
    Floats results[4][kWarp][kWarp / 4];  // each warp's, by rows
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

template <int F>
class TileProduct {
  static constexpr bool kLeftAcross = F == kOverQueries, kRightAcross = F != kPairs;

 public:
  SB_INLINE TileProduct(const Buffers& b, const Product& p) : b_(b), p_(p) {
    // A head's tiles run together, to share the cache, and those with most terms go first.
    const u32 across = u32(p.columns + kTile - 1) / kTile, down = u32(p.rows + kTile - 1) / kTile;
    const u32 tile = blockIdx.x % (across * down);
    head_ = blockIdx.x / (across * down);
    row_ = kTile * (F == kOverKeys ? down - 1 - tile / across : tile / across);
    column_ = kTile * (tile % across);
    rows_ = int(p.rows), columns_ = int(p.columns);
    const bool skipping = skips(b, p.skipping);
    is_skipped_ = F == kPairs && skipping && column_ > row_;
    const int first = F == kOverQueries && skipping ? row_ : 0;
    const int end = F == kOverKeys && skipping ? lesser<int>(p.terms, row_ + kTile) : p.terms;
    run_ = greater(end - first + kStep - 1, 0) / kStep * kStep;
    runs_ = F == kOverQueries ? int(p.group) : 1;
    left_ = p.left.of(b, head_ * i64(runs_)) +
            (kLeftAcross ? first * p.left.pitch + row_ : row_ * p.left.pitch);
    right_ = p.right.of(b, F == kOverQueries ? head_ * p.group : head_ / u32(p.group)) +
             (kRightAcross ? first * p.right.pitch + column_ : column_ * p.right.pitch);
  }

  SB_INLINE void run() {
    if (is_skipped_) return;
    double sums[8][4] = {};
    Measure left, right;
    multiply(sums, left, right);
    bound_lines(left, right);
    if (is_idle()) return;
    u32 open = 0;
    SB_UNROLL
    for (int i = 0; i < 8; ++i) open |= settle_four(sums, i / 2, i % 2) << 4 * i;
    if (p_.forced) open = ~0u;
    if (__ballot_sync(kWholeWarp, open != 0) != 0) repair(sums, open);
    __syncwarp();
    store();
  }

 private:
  static SB_INLINE Board& board() { return *reinterpret_cast<Board*>(dynamic_words); }
  static SB_INLINE int warp() { return threadIdx.x / kWarp; }
  // Of a lane's sums, within the tile.
  static SB_INLINE int first_row(int lane) { return warp() / 2 * kWarp + lane / 4 * 4; }
  static SB_INLINE int first_column(int lane) { return warp() % 2 * kWarp + lane % 4 * 8; }
  SB_INLINE bool is_idle() const {
    return row_ + first_row(0) >= rows_ || column_ + first_column(0) >= columns_;
  }

  // Each warp brings 16 terms of 32 lines of both factors, a step ahead of the arithmetic.
  SB_INLINE void multiply(double (&sums)[8][4], Measure& of_left, Measure& of_right) const {
    const Seat seat;
    const int line = warp() % 2 * kWarp + 4 * seat.group, term = warp() / 2 * 16 + 4 * seat.quarter;
    const int left_pitch = int(p_.left.pitch), right_pitch = int(p_.right.pitch);
    const float* left = left_ + (kLeftAcross ? term * left_pitch + line : line * left_pitch + term);
    const float* right =
        right_ + (kRightAcross ? term * right_pitch + line : line * right_pitch + term);
    Patch<kLeftAcross> left_patch;
    Patch<kRightAcross> right_patch;
    int taken = 0;
    const auto fetch = [&] {
      left_patch.fetch(left, left_pitch), right_patch.fetch(right, right_pitch);
      left += kStep * (kLeftAcross ? left_pitch : 1);
      right += kStep * (kRightAcross ? right_pitch : 1);
      if (F == kOverQueries && (taken += kStep) == run_) {
        left += p_.left.head_size - i64(run_) * left_pitch;
        right += p_.right.head_size - i64(run_) * right_pitch;
        taken = 0;
      }
    };
    const int steps = runs_ * run_ / kStep;
    const bool idle = is_idle();
    volatile double chains[32];  // in memory, as they are seldom touched
    const auto add_chains = [&] {
      SB_UNROLL
      for (int i = 0; i < 32; ++i) sums[i / 4][i % 4] += chains[i];
    };
    if (steps > 0) fetch();
    SB_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      auto& staged = board().steps[step % 2];
      stage<true>(left_patch, false, of_left, staged[0][warp()]);
      stage<false>(right_patch, F != kPairs && p_.cleans, of_right, staged[1][warp()]);
      if (step + 1 < steps) fetch();
      __syncthreads();
      if (idle) continue;
      SB_UNROLL
      for (int part = 0; part < 4; ++part) {
        double many[2][4], few[2][4];
        unstage<kLeftAcross>(staged[0][part / 2 * 2 + warp() / 2], part % 2, many);
        unstage<kRightAcross>(staged[1][part / 2 * 2 + warp() % 2], part % 2, few);
        multiply_add<4>(sums, many, few);
      }
      if (F != kPairs && (step + 1) % SB_CHAIN == 0 && step + 1 < steps) {
        if (step >= SB_CHAIN) add_chains();
        SB_UNROLL
        for (int i = 0; i < 32; ++i) chains[i] = sums[i / 4][i % 4], sums[i / 4][i % 4] = 0;
      }
    }
    if (F != kPairs && steps > SB_CHAIN && !idle) add_chains();
  }

  // Eight threads have measured each line.
  SB_INLINE void bound_lines(const Measure& left, const Measure& right) const {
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
      const int part = warp() / 2 * 4 + seat.quarter;
      const int four = (side * kTile / 4 + warp() % 2 * 8 + seat.group) ^ 2 * seat.quarter;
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
    lines.bounds[threadIdx.x] = {is_left ? size * p_.error_factor : size, span};
    __syncthreads();
  }

  // Four neighbours among the warp's results. Their order keeps rows apart in the banks.
  static SB_INLINE Floats& results(int row, int column) {
    return board().lines.results[warp()][row % kWarp][column % kWarp / 4 ^ row / 4 % 2];
  }

  // Rounds four neighbouring sums of one row, and returns a mask of those that are open.
  SB_INLINE u32 settle_four(const double (&sums)[8][4], int i, int half) const {
    const int lane = threadIdx.x % kWarp;
    const int row = first_row(lane) + i, column = first_column(lane) + 4 * half;
    const LineBound left = board().lines.bounds[row];
    Floats values;
    u32 open = 0;
    SB_UNROLL
    for (int j = 0; j < 4; ++j) {
      const LineBound right = board().lines.bounds[kTile + column + j];
      const double sum = sums[4 * half + j][i];
      const double radius = left.span + right.span <= 52 ? 0 : left.size * right.size;
      const float lower = float(sum - radius), upper = values.at[j] = float(sum + radius);
      open |= u32(bit_cast<u32>(lower) != bit_cast<u32>(upper) || upper != upper) << j;
    }
    results(row, column) = values;
    return open;
  }

  // The warp sums each open result again. Narrow terms cannot overflow, so a sum that is not finite
  // is the result.
  SB_INLINE void repair(const double (&sums)[8][4], u32 open) const {
    const int lane = threadIdx.x % kWarp;
    SB_UNROLL
    for (int e = 0; e < 32; ++e) {
      const int row = first_row(lane) + e / 8, column = first_column(lane) + e % 8;
      const double sum = sums[e % 8][e / 8];
      if (!is_finite(sum)) results(row, column).at[e % 4] = float(sum);
      if (!is_finite(sum) || row_ + row >= rows_ || column_ + column >= columns_) open &= ~(1u << e);
    }
    __syncwarp();
    const i64 left_pitch = 4 * p_.left.pitch, right_pitch = 4 * p_.right.pitch;
    SB_NO_UNROLL
    while (const u32 lanes = __ballot_sync(kWholeWarp, open != 0)) {
      const int owner = __ffs(lanes) - 1, e = __ffs(__shfl_sync(kWholeWarp, open, owner)) - 1;
      const int row = first_row(owner) + e / 8, column = first_column(owner) + e % 8;
      const Factors left = {left_ + row * (kLeftAcross ? 1 : p_.left.pitch),
                            kLeftAcross ? left_pitch : 4, 4 * p_.left.head_size};
      const Factors right = {right_ + column * (kRightAcross ? 1 : p_.right.pitch),
                             kRightAcross ? right_pitch : 4, 4 * p_.right.head_size};
      const float value = sum_in_warp({left, right, run_, runs_}, p_.forced);
      if (lane == owner) results(row, column).at[e % 4] = value, open &= open - 1;
    }
  }

  SB_INLINE void store() const {
    const int lane = threadIdx.x % kWarp;
    const int column = column_ + first_column(0) + lane % 8 * 4, first = row_ + first_row(0) + lane / 8;
    if constexpr (F == kPairs) {
      float* to = p_.result.of(b_, head_) + first * p_.result.pitch + column;
      SB_UNROLL
      for (int i = 0; i < kWarp; i += 4, to += 4 * p_.result.pitch)
        *reinterpret_cast<Floats*>(to) = results(lane / 8 + i, lane % 8 * 4);
    } else {
      char* out = (p_.output == 0 ? b_.out : b_.further[p_.output - 1]) + p_.result.at;
      const bool divides = F == kOverKeys && p_.totals_at != 0;
      SB_NO_UNROLL
      for (int row = first; row < lesser(first + kWarp, rows_); row += 4) {
        const i64 line = head_ * p_.rows + row;
        const float factor = divides ? b_.scratch<float>(p_.totals_at)[line] : float(p_.scale);
        const Floats values = results(row, column);
        u32 bits[4];
        SB_UNROLL
        for (int j = 0; j < 4; ++j)
          bits[j] = element_bits(divides ? values.at[j] / factor : values.at[j] * factor);
        char* to = out + (line * columns_ + column) * kElementBytes;
        if (column + 4 <= columns_ && reinterpret_cast<u64>(to) % sizeof(Quad) == 0) {
          write(to, Quad::of(bits));
          continue;
        }
        SB_UNROLL
        for (int j = 0; j < 4; ++j) {
          if (column + j < columns_) store_bits(SB_ELEMENT, to + j * kElementBytes, bits[j]);
        }
      }
    }
  }

  const Buffers& b_;
  const Product& p_;
  const float *left_, *right_;  // at the tile's first lines and term
  u32 head_;
  int row_, column_, rows_, columns_;
  int runs_, run_;  // the terms are a run from each of some heads
  bool is_skipped_;
};

}  // namespace sb
