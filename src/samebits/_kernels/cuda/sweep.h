// One tile of a fused product, and a pass over its terms. docs/matmul.md has the bounds.
#pragma once

#include "cuda/patch.h"
#include "cuda/tensor.h"

namespace sb {

struct Fused {
  i64 team_warps;  // that share a tile: one, or the whole block
  i64 many_warps;  // of a block's single-warp teams, those side by side along the many
  i64 many_blocks, few_blocks;
  i64 chain;            // a multiple of every step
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
  int number;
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
  int length;     // of the terms that it sums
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
  // The least of the whole team's numbers.
  SB_INLINE int least(int number) const {
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2)
      number = lesser(number, __shfl_xor_sync(kWholeWarp, number, distance));
    sync();
    if (threadIdx.x % kWarp == 0) own().number = number;
    sync();
    SB_NO_UNROLL
    for (int w = 0; warps > 1 && w < warps; ++w) number = lesser(number, boards[w].number);
    return number;
  }
  SB_INLINE double many_norm(int line) const { return boards[0].norms[line]; }
  SB_INLINE double few_norm(int line) const { return boards[0].norms[kWarp + line]; }
};

// The tile at these lines of a batch, for one warp.
template <int N>
SB_INLINE Tile<N> tile_at(const Reduction& r, Board<N>* board, i64 batch, i64 many, i64 few) {
  const Offsets at = advanced(advanced({}, r.axes[0].stride, many), r.axes[1].stride, few);
  return {board,
          0,
          1,
          int(lesser<i64>(r.axes[0].extent - many, kWarp)),
          int(lesser<i64>(r.axes[1].extent - few, 8 * N)),
          int(r.length),
          locate(r.axes + 2, r.kept_rank - 2, batch, at)};
}

// A block takes a rectangle of tiles. The shorter operand is passed over first, as it stays cached.
struct BlockPlace {
  u32 many, few, layer;  // which counts batches, and the splits of each

  SB_INLINE explicit BlockPlace(const Fused& p) {
    const u32 many_blocks = u32(p.many_blocks), few_blocks = u32(p.few_blocks);
    const u32 block = blockIdx.x % (many_blocks * few_blocks);
    const bool few_first = few_blocks < many_blocks;
    const u32 inner = few_first ? few_blocks : many_blocks;
    many = few_first ? block / inner : block % inner;
    few = few_first ? block % inner : block / inner;
    layer = blockIdx.x / (many_blocks * few_blocks);
  }
};

// Adds 16 terms, of which this lane brings four.
template <int N, class Take>
SB_INLINE void add_patch(double (&sum)[2 * N][4], const float (&x)[4][4], const float (&y)[4][N],
                         Take& take) {
  SB_UNROLL
  for (int k = 0; k < 4; k += 2) {
    double left[2][4], right[2][N];
    SB_UNROLL
    for (int j = 0; j < 2; ++j) {
      SB_UNROLL
      for (int i = 0; i < 4; ++i) left[j][i] = take.many(x[k + j][i], i);
      SB_UNROLL
      for (int i = 0; i < N; ++i) right[j][i] = take.few(y[k + j][i], i);
    }
    multiply_add<N>(sum, left, right);
  }
}

// Ends a chain: moves the sums from the registers into the warp's totals.
template <int N>
SB_INLINE void hand_over(double (&sum)[2 * N][4], Board<N>& board, bool adds) {
  const auto total = [&](int e) -> double& {
    return board.totals[e / 4][e % 4][threadIdx.x % kWarp];
  };
  if (adds) {
    SB_UNROLL
    for (int e = 0; e < 8 * N; ++e) sum[e / 4][e % 4] += total(e);
  }
  SB_UNROLL
  for (int e = 0; e < 8 * N; ++e) total(e) = sum[e / 4][e % 4];
}

// Sums take.many(entry, line) times take.few(entry, line) into the team's totals, which start
// afresh unless `adds`. The sums in registers are handed over every p.chain terms.
template <int N, class Take>
SB_INLINE void sweep(const Buffers& b, const Fused& p, const Tile<N>& tile, bool adds, Take& take) {
  constexpr int kPatches = Tile<N>::kPatches, kStepTerms = Tile<N>::kStepTerms;
  const Seat seat;
  const BlockOperands in(b, p.reduction, tile.at, 0);
  const PatchReader<4> many(in.many, 4 * seat.group, tile.many);
  const PatchReader<N> few(in.few, N * seat.group, tile.few);
  const int length = tile.length;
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
    for (int step = 0; step < int(p.chain) / kStepTerms && term < length; ++step) {
      float x[kPatches][4][4], y[kPatches][4][N];
      SB_UNROLL
      for (int h = 0; h < kPatches; ++h)
        many.unpack(raw_many[h], x[h]), few.unpack(raw_few[h], y[h]);
      term += tile.warps * kStepTerms;
      if (term < length) fetch(term);
      SB_UNROLL
      for (int h = 0; h < kPatches; ++h) add_patch<N>(sum, x[h], y[h], take);
      SB_UNROLL
      for (int h = 0; h < kPatches; ++h) take.inspect(x[h], y[h]);
    }
    hand_over(sum, tile.own(), adds);
    adds = true;
  } while (term < length);
}

// The power of two that divides all of one operand's entries so far.
struct Unit {
  u32 any_bits = 1u << 23, least = ~0u;

  SB_INLINE bool is_short() const { return any_bits % 8 == 0; }
  template <int Lines>
  SB_INLINE void note(const float (&entries)[4][Lines]) {
    SB_UNROLL
    for (int i = 0; i < 4 * Lines; ++i) {
      const u32 bits = bit_cast<u32>(entries[i % 4][i / 4]);
      any_bits |= bits, least = lesser(least, 2 * bits - 1);  // zeros wrap to the largest
    }
  }
  SB_INLINE int exponent() const {
    return greater(int(least >> 24), 1) - 150 + (__ffs(any_bits) - 1);
  }
};

// Looks for a power of two that divides every product.
class UnitSearch {
 public:
  SB_INLINE explicit UnitSearch(bool wanted) {
    many_.any_bits |= !wanted, few_.any_bits |= !wanted;
  }

  // Sums are seldom exact unless one operand has short mantissas, so the search ends early.
  template <int N>
  SB_INLINE void inspect(const float (&x)[4][4], const float (&y)[4][N]) {
    if (goes_on()) many_.note(x), few_.note(y);
  }

  // Returns the sum of magnitudes up to which the team's totals are exact. It syncs the team.
  template <int N>
  SB_INLINE double exact_size(const Tile<N>& tile) const {
    int of_many = goes_on() ? many_.exponent() : -149;
    SB_UNROLL
    for (int distance = 4; distance < kWarp; distance *= 2)
      of_many = lesser(of_many, __shfl_xor_sync(kWholeWarp, of_many, distance));
    // Lanes multiply entries only with those of their own quarter.
    return power_of_two(tile.least(of_many + (goes_on() ? few_.exponent() : -149)) + 52);
  }

 private:
  SB_INLINE bool goes_on() const { return many_.is_short() || few_.is_short(); }

  Unit many_, few_;
};

// Takes entries as they are, and adds up their squares.
template <int Lines>
struct Squares {
  float of_line[Lines] = {};

  SB_INLINE double operator()(float entry, int line) {
    of_line[line] = add_upward(of_line[line], entry, entry);
    return entry;
  }

  // Shows the warp's sums.
  SB_INLINE void publish(float* all_squares) const {
    const Seat seat;
    SB_UNROLL
    for (int i = 0; i < Lines; ++i) {
      float sum = of_line[i] + __shfl_xor_sync(kWholeWarp, of_line[i], 1);
      sum += __shfl_xor_sync(kWholeWarp, sum, 2);
      if (seat.quarter == 0) all_squares[Lines * seat.group + i] = sum;
    }
  }
};

// What a first sweep learns of the operands.
template <int N>
struct Measures : UnitSearch {
  Squares<4> many;
  Squares<N> few;

  SB_INLINE explicit Measures(bool searches) : UnitSearch(searches) {}

  // Leaves the norms on the first board, and returns the exact size.
  SB_INLINE double publish(const Tile<N>& tile) const {
    many.publish(tile.own().squares), few.publish(tile.own().squares + kWarp);
    const double size = exact_size(tile);
    for (int line = tile.warp * kWarp + threadIdx.x % kWarp; line < Board<N>::kLines;
         line += tile.warps * kWarp) {
      float squares = tile.boards[0].squares[line];
      SB_NO_UNROLL
      for (int w = 1; w < tile.warps; ++w) squares += tile.boards[w].squares[line];
      tile.boards[0].norms[line] = root(squares) * (1 + 0x1p-20);  // for up to ten more roundings
    }
    tile.sync();
    return size;
  }
};

// Exact ties are common only in a float32 result. Others can wait for the sweep of magnitudes.
SB_INLINE bool expects_ties(const Fused& p) {
  return SB_ELEMENT == kFloat32 || p.reduction.formula.type == kFloat32;
}

template <int N>
SB_INLINE double sweep_and_measure(const Buffers& b, const Fused& p, const Tile<N>& tile) {
  Measures<N> measures(expects_ties(p));
  sweep(b, p, tile, false, measures);
  return measures.publish(tile);
}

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
  bool searches;
  Unit of_many, of_few;

  SB_INLINE void inspect(const float (&x)[4][4], const float (&y)[4][N]) {
    if (searches) of_many.note(x), of_few.note(y);
  }
};

// Powers of two that divide all the entries of a tile's lines.
struct Units {
  double many, few;
};

// Returns the units if it `searches`, and otherwise zeros.
template <int N>
SB_COLD Units sweep_parts(const Buffers& b, const Fused& p, Tile<N> tile, int of_many, int of_few,
                          bool adds, bool searches = false) {
  TakeParts<N> take = {
      {of_many, tile.boards[0].norms}, {of_few, tile.boards[0].norms + kWarp}, searches};
  tile.sync();
  sweep(b, p, tile, adds, take);
  tile.sync();
  if (!searches) return {};
  return {power_of_two(tile.least(take.of_many.exponent())),
          power_of_two(tile.least(take.of_few.exponent()))};
}

// Takes magnitudes, on a loop of its own because triangular operands need it all over.
struct TakeMagnitudes : UnitSearch {
  SB_INLINE TakeMagnitudes() : UnitSearch(true) {}
  SB_INLINE static double many(float entry, int) { return magnitude(entry); }
  SB_INLINE static double few(float entry, int) { return magnitude(entry); }
};

// Returns the exact size.
template <int N>
SB_COLD double sweep_magnitudes(const Buffers& b, const Fused& p, Tile<N> tile) {
  TakeMagnitudes take;
  tile.sync();
  sweep(b, p, tile, false, take);
  return take.exact_size(tile);
}

}  // namespace sb
