// A scatter that adds, a line at a time, with one estimate for each of the line's bins. Unlike
// rows.h it needs no sort of the index, and each line may have an index of its own.
#pragma once

#include "arith/settle.h"
#include "cpu/simd.h"
#include "jobs/layout.h"

namespace sb {

// Offsets are into the index (x), the values (y), the bins' starts (z) and the result.
struct BinnedLines {
  i64 type, index_type, wraps;
  i64 lines, share, rank;
  Axis terms, bins;
  Axis axes[kMaxAxes];  // of the lines
};

struct Bin {
  Estimate<double> sum;
  i64 terms;
};

constexpr int kBinBytes = 32;
static_assert(sizeof(Bin) == kBinBytes);

// Each term is exact in float64, and Estimate::add keeps the bound that `settle` needs, whatever
// their order. Terms of a narrow type cannot overflow float64. So there, a sum that is not finite
// has met an infinity or a NaN, and IEEE addition has given the exact result's special value.
template <int Type>
SB_INLINE Settled settle_bin(Estimate<double> sum, u64 start) {
  sum.add(to_double(Type, start));
  // As a rule nothing was lost, and hi is the exact sum. It began as +0, so it is never -0.
  if (Type != kFloat64 && __builtin_expect(magnitude(sum.lo) + sum.slack == 0, 1))
    return {Type == kFloat32 ? bit_cast<u32>(float(sum.hi)) : round_double(Type, sum.hi), true};
  if (is_finite(sum.hi)) return settle(Type, sum);
  return {round_double(Type, sum.hi), Type != kFloat64};
}

// The table is zero before and after. False if a bin stays unsettled.
template <int Type, int Index>
bool add_line(const Buffers& buffers, const BinnedLines& p, const Offsets at, Bin* table) {
  // Copies, or the compiler would reload them after every store.
  const Buffers b = buffers;
  const Axis terms = p.terms, bins = p.bins;
  const int index_type = type_or<Index>(p.index_type);
  const bool wraps = p.wraps != 0;
  for (i64 k = 0; k < terms.extent; ++k) {
    const Offsets term = advanced(at, terms.stride, k);
    const i64 bin = checked_index(b, index_type, b.in[0] + term.x, bins.extent, wraps);
    if (bin < 0) continue;
    table[bin].sum.add(load_double(Type, b.in[1] + term.y));
    ++table[bin].terms;
  }
  bool settled = true;
  for (i64 k = 0; k < bins.extent; ++k) {
    const Offsets bin = advanced(at, bins.stride, k);
    const u64 start = load_bits(Type, b.in[2] + bin.z);
    // A bin with no terms keeps its bits. It is masked, as a branch on it could not be predicted.
    const u64 is_written = u64(-table[k].terms >> 63);
    const Settled sum = settle_bin<Type>(table[k].sum, start);
    store_bits(Type, b.out + bin.out, (sum.bits & is_written) | (start & ~is_written));
    settled &= sum.settled | !is_written;
    table[k] = {};
  }
  return settled;
}

// It gives up by a fault, after which the caller takes a route that can be exact.
inline void add_to_bins(const Buffers& b, const BinnedLines& p, i64 task) {
  Bin* table = b.scratch<Bin>(0) + task * p.bins.extent;
  const Range lines = Range{0, p.lines}.piece(task, p.share);
  with_float_type(int(p.type), [&](auto fixed) {
    constexpr int kType = decltype(fixed)::value;
    if constexpr (kType != kAny) {
      const auto add = p.index_type == kInt64 ? add_line<kType, kInt64> : add_line<kType, kAny>;
      for (i64 line = lines.begin; line < lines.end; ++line) {
        if (!add(b, p, locate(p.axes, p.rank, line), table))
          return set_flag(b.fault, kBadParameters);
      }
    }
  });
}

}  // namespace sb
