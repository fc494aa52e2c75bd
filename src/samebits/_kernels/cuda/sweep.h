// One tile of a fused product, and a pass over its terms. docs/matmul.md has the bounds.
#pragma once

#include "cuda/patch.h"
#include "cuda/tensor.h"

namespace sb {

struct Fused {
  i64 team_warps;  // that share a tile: one, or the whole block
  i64 many_warps;  // of a block's single-warp teams, those side by side along the many
  i64 many_blocks, few_blocks, chain_steps;
  double error_factor;  // a total's error over the sum of its terms' magnitudes
  Reduction reduction;  // kept axes: the many lines, the few, and the batch
};

// What one warp shows to its team.
template <int N>
struct Board {
  static constexpr int kLines = kWarp + 8 * N;  // the many, then the few

  double totals[2 * N][4][kWarp];
  double norms[kLines];
  float squares[kLines];
  int unit_exponent;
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

// Sums take.many(entry, line) times take.few(entry, line) into the team's totals, which start
// afresh unless `adds`. The sums in registers are handed over every p.chain_steps steps.
template <int N, class Take>
SB_INLINE void sweep(const Buffers& b, const Fused& p, const Tile<N>& tile, bool adds, Take& take) {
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
          for (int i = 0; i < 4; ++i) left[j][i] = take.many(x[k / 4][k % 4 + j][i], i);
          SB_UNROLL
          for (int i = 0; i < N; ++i) right[j][i] = take.few(y[k / 4][k % 4 + j][i], i);
        }
        multiply_add<N>(sum, left, right);
      }
      SB_UNROLL
      for (int h = 0; h < kPatches; ++h) take.inspect(x[h], y[h]);
    }
    const auto total = [&](int e) -> double& {
      return tile.own().totals[e / 4][e % 4][threadIdx.x % kWarp];
    };
    if (adds) {
      SB_UNROLL
      for (int e = 0; e < 8 * N; ++e) sum[e / 4][e % 4] += total(e);
    }
    SB_UNROLL
    for (int e = 0; e < 8 * N; ++e) total(e) = sum[e / 4][e % 4];
    adds = true;
  } while (term < length);
}

// An upper bound on squares + x^2, but for a relative 2^-53. Float64 would stall the tensor cores.
SB_INLINE float add_square(float squares, float x) {
#ifdef __CUDACC__
  return __fmaf_ru(x, x, squares);
#else
  const double sum = squares + double(x) * x;
  return float(sum) < sum ? bit_cast<float>(bit_cast<u32>(float(sum)) + 1) : float(sum);
#endif
}

// What the first sweep learns of one operand.
template <int Lines>
struct Measure {
  float squares[Lines] = {};
  u32 any_bits = 1u << 23, least = ~0u;

  SB_INLINE bool is_short() const { return any_bits % 8 == 0; }
  SB_INLINE void note_unit(const float (&entries)[4][Lines]) {
    SB_UNROLL
    for (int i = 0; i < 4 * Lines; ++i) {
      const u32 bits = bit_cast<u32>(entries[i % 4][i / 4]);
      any_bits |= bits, least = lesser(least, 2 * bits - 1);  // zeros wrap to the largest
    }
  }
  SB_INLINE double operator()(float entry, int line) {
    squares[line] = add_square(squares[line], entry);
    return entry;
  }

  // Shows the warp's sums of squares.
  SB_INLINE void publish(float* all_squares) const {
    const Seat seat;
    SB_UNROLL
    for (int i = 0; i < Lines; ++i) {
      float sum = squares[i] + __shfl_xor_sync(kWholeWarp, squares[i], 1);
      sum += __shfl_xor_sync(kWholeWarp, sum, 2);
      if (seat.quarter == 0) all_squares[Lines * seat.group + i] = sum;
    }
  }
  // Every entry is a multiple of 2 to this power.
  SB_INLINE int unit_exponent() const {
    return greater(int(least >> 24), 1) - 150 + (__ffs(any_bits) - 1);
  }
};

template <int N>
struct Measures {
  Measure<4> many;
  Measure<N> few;

  // Sums are seldom exact unless one operand has short mantissas, so the search ends early.
  SB_INLINE void inspect(const float (&x)[4][4], const float (&y)[4][N]) {
    if (many.is_short() || few.is_short()) many.note_unit(x), few.note_unit(y);
  }
  // Every product that the warp has added is a multiple of 2 to this power.
  SB_INLINE int unit_exponent() const {
    const bool searched = many.is_short() || few.is_short();
    int of_many = searched ? many.unit_exponent() : -149,
        of_few = searched ? few.unit_exponent() : -149;
    SB_UNROLL
    for (int distance = 4; distance < kWarp; distance *= 2)
      of_many = lesser(of_many, __shfl_xor_sync(kWholeWarp, of_many, distance));
    // Lanes multiply entries only with those of their own quarter.
    int exponent = of_many + of_few;
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2)
      exponent = lesser(exponent, __shfl_xor_sync(kWholeWarp, exponent, distance));
    return exponent;
  }
};

enum Part : int { kWhole, kSlice, kRemainder };

// Takes a part of each entry. The slice is the entry rounded to 2^-26 of the power of two above its
// line's norm.
template <int Lines>
struct TakePart {
  float anchor[Lines];  // 2^23 of those units: a larger entry is a multiple of the unit already
  int part;

  SB_INLINE TakePart(int which, const double* norms) : part(which) {
    SB_UNROLL
    for (int i = 0; i < Lines; ++i) {
      const double binade = real_of(bits_of(norms[Lines * Seat{}.group + i]) & kExponentBits);
      anchor[i] = part != kWhole ? float(binade / 4) : 0;
    }
  }
  SB_INLINE double operator()(float x, int line) const {
    const u32 sign = bit_cast<u32>(x) & 1u << 31;
    const float size = magnitude(x),
                rounded = size < anchor[line] ? (size + anchor[line]) - anchor[line] : size;
    const float slice = bit_cast<float>(bit_cast<u32>(rounded) | sign);
    return part == kRemainder ? x - slice : slice;
  }
};

template <int N>
struct TakeParts {
  TakePart<4> many;
  TakePart<N> few;

  SB_INLINE void inspect(const float (&)[4][4], const float (&)[4][N]) const {}
};

template <int N>
SB_COLD void sweep_parts(const Buffers& b, const Fused& p, Tile<N> tile, int of_many, int of_few,
                         bool adds) {
  TakeParts<N> take = {{of_many, tile.boards[0].norms}, {of_few, tile.boards[0].norms + kWarp}};
  tile.sync();
  sweep(b, p, tile, adds, take);
  tile.sync();
}

// Takes magnitudes, on a loop of its own because triangular operands need it all over.
struct TakeMagnitudes {
  SB_INLINE static double many(float entry, int) { return magnitude(entry); }
  SB_INLINE static double few(float entry, int) { return magnitude(entry); }
  template <class X, class Y>
  SB_INLINE void inspect(const X&, const Y&) const {}
};

template <int N>
SB_COLD void sweep_magnitudes(const Buffers& b, const Fused& p, Tile<N> tile) {
  TakeMagnitudes take;
  tile.sync();
  sweep(b, p, tile, false, take);
  tile.sync();
}

}  // namespace sb
