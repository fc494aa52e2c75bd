// Where the terms and the results of a convolution lie, and what its kernels do with a finished
// sum. All its arrays have one narrow type (SB_ELEMENT). docs/convolution.md has the method.
#pragma once

#include "cuda/walk.h"
#include "cuda/worklist.h"

namespace sb {

struct alignas(16) Term {
  u32 x, kernel, code;
};

constexpr u32 kNoTerm = 1u << 31;  // the code of the terms that fill up a last step

struct Convolution {
  Walk outputs, terms;
  i64 last_code, sign_bits;  // of x's last element; of all positions, and kNoTerm
  i64 has_bias, splits, split_length;
  i64 lanes;                             // threads that share an output
  i64 many, few;                         // of a group: windows, and kernels
  i64 many_along, few_along;             // whether neighbouring threads read neighbouring terms
  i64 middles_at, radii_at;              // of each split of each output
  i64 count_at, list_at, list_capacity;  // of the open outputs
  i64 many_open, tiles;                  // past that count, a sweep over these looks for empty sums
  Digit repeat;  // from one of a thread's outputs to the next, whose number is `extent` further
  i64 tickets_at, pieces_at, repairs_all;
  i64* repair_counter;  // for tests

  // A code holds a position along each padded axis of x, with a sign bit on top of each.
  // The lowest position that is negative, from either end, shows its sign bit.
  SB_INLINE bool is_inside(u32 code) const {
    return ((code | (u32(last_code) - code)) & u32(sign_bits)) == 0;
  }
  SB_INLINE Term term(u32 index, u32 end) const {
    const Spot spot = terms.at<4>(index);
    return {spot.x, spot.kernel, index < end ? spot.code : kNoTerm};
  }
};

// In these walks, x, bias and code are positions along three axes of a spread x, modulo the gaps.
struct Gaps {
  Walk weights, places;
  i64 channels, channel_stride, gaps[3];

  SB_INLINE bool meets_element(const Spot& weight, const Spot& place) const {
    return (weight.x + place.x) % u32(gaps[0]) == 0 &&
           (weight.bias + place.bias) % u32(gaps[1]) == 0 &&
           (weight.code + place.code) % u32(gaps[2]) == 0;
  }
};

// The padding's zeros are factors like any other.
SB_INLINE u32 window_bits(const Buffers& b, const Convolution& p, u32 x, u32 code) {
  return p.is_inside(code) ? bits_at(b.in[kX], x) : 0;
}

SB_INLINE double bias_at(const Buffers& b, const Convolution& p, u32 offset) {
  return p.has_bias ? widen(bits_at(b.in[kAddend], offset)) : 0;
}

// An open output also holds kOpen, so the list may overflow.
SB_INLINE void store_or_list(const Buffers& b, const Convolution& p, u32 output, u32 offset,
                             const Interval<double>& sum) {
  const u32 bits = settled_bits(sum);
  store_result(b.out, offset, bits);
  if (bits != kOpen) return;
  const i64 place = take_place(b.scratch<i64>(p.count_at));
  if (place < p.list_capacity) b.scratch<u32>(p.list_at)[place] = output;
}

// With a shift, the GPU's compiler would keep x apart from the registers of the tensor cores.
SB_INLINE u32 upper_half(double x) {
#ifdef __CUDACC__
  return __double2hiint(x);
#else
  return u32(bits_of(x) >> 32);
#endif
}

// The sums of one split, from some output on. A radius is kept as the upper half of a float64,
// rounded upward; none is subnormal.
struct SplitSums {
  double* middles;
  u32* radii;

  SB_INLINE SplitSums(const Buffers& b, const Convolution& p, u32 split, u32 output)
      : middles(b.scratch<double>(p.middles_at) + split * p.outputs.count + output),
        radii(b.scratch<u32>(p.radii_at) + split * p.outputs.count + output) {}

  SB_INLINE void store(int i, const Interval<double>& sum, bool exists = true) const {
    const u32 upper = upper_half(sum.radius), radius = upper + lesser(upper, 1u);
    if (exists) middles[i] = sum.middle, radii[i] = radius;
  }
  SB_INLINE Interval<double> load() const { return {*middles, real_of(i64(u64(*radii) << 32))}; }
};

}  // namespace sb
