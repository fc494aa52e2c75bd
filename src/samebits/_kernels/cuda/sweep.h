// One tile of a fused product, and a pass over its terms. docs/matmul.md has the bounds.
#pragma once

#include "cuda/patch.h"
#include "cuda/tensor.h"

namespace sb {

// _backends/cuda/plan_fused.py describes each field.
struct Fused {
  i64 team_warps, many_warps, many_blocks, few_blocks, chain_steps;
  double error_factor;
  Reduction reduction;  // kept axes: the many lines, the few, and the batch
};

// What one warp shows to its team.
template <int N>
struct Board {
  static constexpr int kLines = kWarp + 8 * N;  // the many, then the few

  double totals[2 * N][4][kWarp];
  double squares[kLines], norms[kLines];
  int unit_exponent[2];
  u32 open[kWarp];
  Tally<double, kProducts> tally;
};

// A team is one warp, or a whole block whose warps take turns along the terms.
template <int N>
struct Tile {
  static constexpr int kPatches = N == 1 ? 2 : 1;  // in a step, to keep enough loads in flight
  static constexpr int kStepTerms = 16 * kPatches;

  Board<N>* boards;
  int warp, warps;
  int many, few;  // lines that exist
  Offsets at;

  SB_INLINE Board<N>& own() const { return boards[warp]; }
  SB_INLINE void sync() const { warps > 1 ? __syncthreads() : __syncwarp(); }

  // The team's sum for many line i and few line r of this lane's seat.
  SB_INLINE double total(int r, int i) const {
    const int lane = threadIdx.x % kWarp;
    double sum = boards[0].totals[r][i][lane];
    SB_NO_UNROLL
    for (int w = 1; w < warps; ++w) sum += boards[w].totals[r][i][lane];
    return sum;
  }
  SB_INLINE double many_norm(int line) const { return boards[0].norms[line]; }
  SB_INLINE double few_norm(int line) const { return boards[0].norms[kWarp + line]; }
};

// Sums take(entry, line) of the many times that of the few into the team's totals, which start
// afresh unless `adds`. The sums in registers are handed over every p.chain_steps steps.
template <int N, class Many, class Few>
SB_INLINE void sweep(const Buffers& b, const Fused& p, const Tile<N>& tile, bool adds,
                     Many& take_many, Few& take_few) {
  constexpr int kPatches = Tile<N>::kPatches, kStepTerms = Tile<N>::kStepTerms;
  const Seat seat;
  const BlockOperands in(b, p.reduction, tile.at, 0);
  const PatchReader<4> many(in.many, 4 * seat.group, tile.many);
  const PatchReader<N> few(in.few, N * seat.group, tile.few);
  const int length = int(p.reduction.length);
  Quad raw_many[kPatches][4], raw_few[kPatches][N];
  const auto fetch = [&](int term) {
    SB_UNROLL
    for (int h = 0; h < kPatches; ++h) {
      const bool inside = term + 16 * (h + 1) <= length;
      many.fetch(raw_many[h], term + 16 * h + 4 * seat.quarter, length, inside);
      few.fetch(raw_few[h], term + 16 * h + 4 * seat.quarter, length, inside);
    }
  };

  int term = tile.warp * kStepTerms;
  fetch(term);
  SB_NO_UNROLL
  do {
    double sum[2 * N][4] = {};
    SB_NO_UNROLL
    for (int step = 0; step < int(p.chain_steps) && term < length; ++step) {
      float x[kPatches][4][4], y[kPatches][4][N];
      SB_UNROLL
      for (int h = 0; h < kPatches; ++h)
        many.unpack(raw_many[h], x[h]), few.unpack(raw_few[h], y[h]);
      term += tile.warps * kStepTerms;
      if (term < length) fetch(term);
      SB_UNROLL
      for (int k = 0; k < 4 * kPatches; k += 2) {
        double left[2][4], right[2][N];
        SB_UNROLL
        for (int j = 0; j < 2; ++j) {
          SB_UNROLL
          for (int i = 0; i < 4; ++i) left[j][i] = take_many(x[k / 4][k % 4 + j][i], i);
          SB_UNROLL
          for (int i = 0; i < N; ++i) right[j][i] = take_few(y[k / 4][k % 4 + j][i], i);
        }
        multiply_add<N>(sum, left, right);
      }
    }
    SB_UNROLL
    for (int e = 0; e < 8 * N; ++e) {
      double& total = tile.own().totals[e / 4][e % 4][threadIdx.x % kWarp];
      total = adds ? total + sum[e / 4][e % 4] : sum[e / 4][e % 4];
    }
    adds = true;
  } while (term < length);
}

// Passes entries on unchanged, and measures them.
template <int Lines>
struct Measure {
  double squares[Lines] = {};
  u32 any_bits = 1u << 23, least = ~0u;

  SB_INLINE double operator()(float entry, int line) {
    const u32 bits = bit_cast<u32>(entry);
    any_bits |= bits, least = lesser(least, 2 * bits - 1);  // zeros wrap to the largest
    const double x = entry;
    squares[line] = add_exact_product(squares[line], x, x);
    return x;
  }

  // Shows the warp's sums of squares, and an e such that every entry is a multiple of 2^e.
  SB_INLINE void publish(double* all_squares, int& unit_exponent) const {
    const Seat seat;
    SB_UNROLL
    for (int i = 0; i < Lines; ++i) {
      double sum = squares[i] + __shfl_xor_sync(kWholeWarp, squares[i], 1);
      sum += __shfl_xor_sync(kWholeWarp, sum, 2);
      if (seat.quarter == 0) all_squares[Lines * seat.group + i] = sum;
    }
    int exponent = greater(int(least >> 24), 1) - 150 + (__ffs(any_bits) - 1);
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2)
      exponent = lesser(exponent, __shfl_xor_sync(kWholeWarp, exponent, distance));
    if (threadIdx.x % kWarp == 0) unit_exponent = exponent;
  }
};

enum Part : int { kWhole, kMagnitude, kSlice, kRemainder };

// Takes a part of each entry. The slice is the entry rounded to 2^-26 of the power of two above its
// line's norm.
template <int Lines>
struct TakePart {
  double anchor[Lines];
  int part;

  SB_INLINE TakePart(int which, const double* norms) : part(which) {
    SB_UNROLL
    for (int i = 0; i < Lines; ++i) {
      const double binade = real_of(bits_of(norms[Lines * Seat{}.group + i]) & kExponentBits);
      anchor[i] = part >= kSlice ? binade * 0x1.8p27 : 0;
    }
  }
  SB_INLINE double operator()(float entry, int line) const {
    const double x =
        bit_cast<float>(bit_cast<u32>(entry) & (part == kMagnitude ? 0x7fffffff : ~0u));
    const double slice = (x + anchor[line]) - anchor[line];
    return part == kRemainder ? x - slice : slice;
  }
};

template <int N>
SB_COLD void sweep_parts(const Buffers& b, const Fused& p, Tile<N> tile, int of_many, int of_few,
                         bool adds) {
  TakePart<4> take_many(of_many, tile.boards[0].norms);
  TakePart<N> take_few(of_few, tile.boards[0].norms + kWarp);
  tile.sync();
  sweep(b, p, tile, adds, take_many, take_few);
  tile.sync();
}

}  // namespace sb
