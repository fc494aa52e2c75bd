// Sums of weights for drawing with replacement: the least i with S_i > T r / 2^64.
//
// The fast pass cuts the weights down to integers, in a unit that follows the largest of them, so
// nothing overflows and subnormals are like any others. Of L weights, each loses less than one unit
// and so does each of the fewer than L changes of unit. So a computed prefix P_i has
//   P_i <= S_i < P_i + 2 L,
// while the total is at least 2^125 / L. A draw is left open with probability under L^3 2^-122,
// plus L 2^-64 for landing on an edge.
#pragma once

#include "arith/element.h"

namespace sb {

// A sum of weights, which are below 2^(top - kBias), in units of 2^(top - kBias - room).
struct Mass {
  static constexpr int kBias = 1100, kEmpty = 0, kInvalid = 1 << 20;
  u64 low, high;
  i64 top;

  SB_INLINE static Mass of(u128 sum, i64 top) { return {u64(sum), u64(sum >> 64), top}; }
  SB_INLINE bool can_be_drawn_from() const { return top != kEmpty && top != kInvalid; }

  // The sum in the unit of a top that is no lower.
  SB_INLINE u128 under(i64 other_top) const {
    return (u128(high) << 64 | low) >> int(lesser<i64>(other_top - top, 127));
  }
  SB_INLINE void merge(const Mass& other) {
    const i64 both = greater(top, other.top);
    *this = of(under(both) + other.under(both), both);
  }
};

// The bits that a weight may fill, such that `length` of them stay below 2^127.
SB_INLINE int room_for(i64 length) { return 63 + leading_zeros(u64(length)); }

// Valid weights are ordered as these bits are, and every invalid one lies above them.
SB_INLINE u64 load_weight(int type, const char* from) {
  const u64 bits = load_bits(type, from);
  if (!is_float(type)) return bits;
  const u64 minus_zero = FloatFormat(type).sign(true);
  return bits ^ (bits == minus_zero ? minus_zero : 0);  // this form vectorises
}

SB_INLINE i64 top_of(int type, u64 largest) {
  const Dyadic w = decode(type, largest);
  if (w.negative || w.special) return Mass::kInvalid;
  return w.mantissa == 0 ? Mass::kEmpty : Mass::kBias + w.exponent + 64 - leading_zeros(w.mantissa);
}

// floor(weight / 2^unit) = mantissa 2^places. Needs a valid weight, under the top that gave the
// unit. Only floats are shifted right, and 63 places leave nothing of them.
// Count is int, or i64 in a loop for the CPU's vectors.
template <class Count>
struct InUnits {
  u64 mantissa;
  Count places;

  SB_INLINE InUnits(int type, u64 bits, int unit) : mantissa(bits), places(-unit) {
    if (!is_float(type)) return;
    const FloatFormat format(type);
    const int point = format.precision - 1;
    bits &= format.sign(true) - 1;
    const Count binades = greater<Count>(Count(bits >> point) - 1, 0);
    const Count shift = binades + (format.min_exponent() - point - unit);
    places = greater<Count>(shift, 0);
    mantissa = (bits - (u64(binades) << point)) >> lesser<Count>(places - shift, 63);
  }
};

SB_INLINE u128 in_units(int type, u64 bits, int unit) {
  const InUnits<int> weight(type, bits, unit);
  return u128(weight.mantissa) << weight.places;
}

// Whether S_before <= T r / 2^64 < S_after is certain. The three sums are each less than `loss`
// too small, and target = floor(total r / 2^64), so T r / 2^64 is in [target, target + 1 + loss).
template <class Integer>
SB_INLINE bool surely_between(Integer before, Integer target, Integer after, Integer loss) {
  return before + loss <= target && target + loss < after;
}

// floor(total r / 2^64).
SB_INLINE u64 target_of(u64 total, u64 r) { return u64(u128(total) * r >> 64); }
SB_INLINE u128 target_of(u128 total, u64 r) {
  return u128(u64(total >> 64)) * r + target_of(u64(total), r);
}

// The exact route's natural number, in units of 2^-1074, with room for 2^64 of any weight.
struct WideNatural {
  static constexpr int kLimbs = 34, kBase = -1074;
  u64 limb[kLimbs];

  // Adds or subtracts a weight, and says whether the number left its range.
  SB_INLINE bool move(const Dyadic& w, bool down) {
    const int position = w.exponent - kBase;
    u128 rest = u128(w.mantissa) << (position & 63);
    SB_NO_UNROLL
    for (int i = position >> 6; i < kLimbs && rest != 0; ++i) {
      const u64 part = u64(rest), before = limb[i];
      limb[i] = down ? before - part : before + part;
      rest = (rest >> 64) + (down ? before < part : limb[i] < part);
    }
    return rest != 0;
  }

  // Becomes floor(itself r / 2^64).
  SB_INLINE void scale(u64 r) {
    u128 carry = target_of(limb[0], r);
    SB_NO_UNROLL
    for (int i = 0; i < kLimbs; ++i, carry >>= 64) {
      if (i + 1 < kLimbs) carry += u128(limb[i + 1]) * r;
      limb[i] = u64(carry);
    }
  }
};

// Needs valid weights, not all zero. S_i is a whole number of units, so it exceeds T r / 2^64 just
// when it exceeds the floor of that.
SB_COLD i64 draw_exactly(int type, const char* weights, i64 stride, i64 length, u64 r) {
  const auto weight = [&](i64 i) { return decode(type, load_bits(type, weights + i * stride)); };
  WideNatural rest = {};
  SB_NO_UNROLL
  for (i64 i = 0; i < length; ++i) rest.move(weight(i), false);
  rest.scale(r);
  i64 i = 0;
  while (i < length - 1 && !rest.move(weight(i), true)) ++i;
  return i;
}

}  // namespace sb
