// Numbers the points of a box, and finds them in arrays of one narrow type (SB_ELEMENT).
#pragma once

#include "cuda/enclosure.h"
#include "cuda/grid.h"
#include "cuda/patch.h"

namespace sb {

constexpr int kMaxDigits = 6;

// One axis of a walk. Strides count elements.
struct Digit {
  i64 extent, multiplier, shift, x, kernel, bias, out, code;

  // index / extent, for an index below 2^31 and an extent above 1.
  SB_INLINE u32 quotient(u32 index) const {
    return u32(u64(index) * u32(multiplier) >> 32) >> u32(shift);
  }
};

// Offsets in elements, modulo 2^32. The planner takes only arrays in which they fit an int.
// The code packs a position along each of some axes.
struct Spot {
  u32 x, kernel, bias, out, code;
};

// The first digit varies fastest.
struct Walk {
  i64 count, rank;
  Digit start, digits[kMaxDigits];

  template <int MostDigits = kMaxDigits>
  SB_INLINE Spot at(u32 index) const {
    Spot spot = {u32(start.x), u32(start.kernel), u32(start.bias), u32(start.out), u32(start.code)};
    SB_UNROLL
    for (int k = 0; k < MostDigits; ++k) {
      if (k >= int(rank)) break;
      const Digit& digit = digits[k];
      const u32 rest = digit.quotient(index), steps = index - rest * u32(digit.extent);
      spot.x += steps * u32(digit.x), spot.kernel += steps * u32(digit.kernel);
      spot.bias += steps * u32(digit.bias), spot.out += steps * u32(digit.out);
      spot.code += steps * u32(digit.code);
      index = rest;
    }
    return spot;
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

SB_INLINE void store_result(char* array, u32 offset, u64 bits) {
  store_bits(SB_ELEMENT, element(array, offset), bits);
}

// Adding zero leaves no -0. Ends that differ do so by half a last place of `upper` or more, so four
// times that covers the roundings of the test.
SB_INLINE Interval<double> interval_of(const Enclosure& sum) {
  return {sum.upper + 0.0, 4 * (sum.upper - sum.lower)};
}

// A NaN that no result is.
constexpr u32 kOpen = ~0u >> (32 - 8 * kElementBytes);

// The result's bits, or kOpen. Float64 cannot overflow here, so a sum that is not finite is right.
SB_INLINE u32 settled_bits(Interval<double> sum) {
  if (!is_finite(sum.middle)) sum.radius = 0;
  const Settled result = settle_interval(SB_ELEMENT, sum);
  if (result.settled) return u32(result.bits);
  return sum.middle != sum.middle ? u32(FloatFormat(SB_ELEMENT).nan()) : kOpen;
}

constexpr i64 kExactBase = -320, kExactWords = 32;  // hold any sum of products of narrow floats

}  // namespace sb
