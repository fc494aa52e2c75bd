// Where the terms and the results of a convolution lie, and what its kernels do with a finished sum.
// All its arrays have one narrow type (SB_ELEMENT). docs/convolution.md has the method.
#pragma once

#include "cuda/patch.h"
#include "cuda/worklist.h"

namespace sb {

constexpr int kMaxDigits = 6;

// One axis of a walk. Strides count elements, and index / extent = index multiplier >> shift.
struct Digit {
  i64 extent, multiplier, shift, x, kernel, bias, out, code;
};

// Offsets in elements, modulo 2^32. The planner takes only arrays in which they fit an int.
// The code packs a position along each padded axis of x, with a sign bit on top of each.
struct Spot {
  u32 x, kernel, bias, out, code;
};

// Numbers the points of a box. The first digit varies fastest.
struct Walk {
  i64 count, rank;
  Digit start, digits[kMaxDigits];

  SB_INLINE Spot at(u32 index) const {
    Spot spot = {u32(start.x), u32(start.kernel), u32(start.bias), u32(start.out), u32(start.code)};
    SB_NO_UNROLL
    for (int k = 0; k < int(rank); ++k) {
      const Digit& digit = digits[k];
      const u32 rest = u32(u64(index) * u32(digit.multiplier) >> u32(digit.shift));
      const u32 steps = index - rest * u32(digit.extent);
      spot.x += steps * u32(digit.x), spot.kernel += steps * u32(digit.kernel);
      spot.bias += steps * u32(digit.bias), spot.out += steps * u32(digit.out);
      spot.code += steps * u32(digit.code);
      index = rest;
    }
    return spot;
  }
};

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
  i64 tickets_at, pieces_at, repairs_all;
  i64* repair_counter;  // for tests

  // The lowest position that is negative, from either end, shows its sign bit.
  SB_INLINE bool is_inside(u32 code) const {
    return ((code | (u32(last_code) - code)) & u32(sign_bits)) == 0;
  }
  SB_INLINE Term term(u32 index, u32 end) const {
    const Spot spot = terms.at(index);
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

// Left to itself, the GPU's compiler would fetch the array's address anew for each element.
template <class Byte>
SB_INLINE Byte* element(Byte* array, u32 offset) {
#ifdef __CUDACC__
  Byte* address;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(offset), "n"(kElementBytes), "l"(array));
  __builtin_assume(__isGlobal(address));
  return address;
#else
  return array + i64(int(offset)) * kElementBytes;
#endif
}

SB_INLINE u32 bits_at(const char* array, u32 offset) {
  return u32(load_bits(SB_ELEMENT, element(array, offset)));
}

// The padding's zeros are factors like any other.
SB_INLINE u32 window_bits(const Buffers& b, const Convolution& p, u32 x, u32 code) {
  return p.is_inside(code) ? bits_at(b.in[kX], x) : 0;
}

SB_INLINE double bias_at(const Buffers& b, const Convolution& p, u32 offset) {
  return p.has_bias ? widen(bits_at(b.in[kAddend], offset)) : 0;
}

SB_INLINE void store_result(char* array, u32 offset, u64 bits) {
  store_bits(SB_ELEMENT, element(array, offset), bits);
}

// An open output holds this NaN, which no result is, so the list of them may overflow.
constexpr u32 kOpen = ~0u >> (32 - 8 * kElementBytes);

SB_INLINE void list_open(const Buffers& b, const Convolution& p, u32 output) {
  const i64 place = take_place(b.scratch<i64>(p.count_at));
  if (place < p.list_capacity) b.scratch<u32>(p.list_at)[place] = output;
}

// The result's bits, or kOpen. Float64 cannot overflow here, so a sum that is not finite is right.
SB_INLINE u32 settled_bits(Interval<double> sum) {
  if (!is_finite(sum.middle)) sum.radius = 0;
  const Settled result = settle_interval(SB_ELEMENT, sum);
  if (result.settled) return u32(result.bits);
  return sum.middle != sum.middle ? u32(FloatFormat(SB_ELEMENT).nan()) : kOpen;
}

SB_INLINE void store_or_list(const Buffers& b, const Convolution& p, u32 output, u32 offset,
                             const Interval<double>& sum) {
  const u32 bits = settled_bits(sum);
  store_result(b.out, offset, bits);
  if (bits == kOpen) list_open(b, p, output);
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
