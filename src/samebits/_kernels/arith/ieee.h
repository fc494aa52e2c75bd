// Elementwise arithmetic as IEEE 754 defines it, for any mix of operand and result types.
#pragma once

#include "arith/round_exact.h"
#include "arith/settle.h"

namespace sb {

enum Operation : int { kConvert, kSqrt, kAdd, kSubtract, kMultiply, kDivide, kFma };

SB_INLINE constexpr int operands_of(int operation) {
  return operation == kFma ? 3 : operation >= kAdd ? 2 : 1;
}

template <class Body>
SB_INLINE void with_operation(i64 operation, Body body) {
  switch (operation) {
    case kSqrt:
      return body(Constant<kSqrt>{});
    case kAdd:
      return body(Constant<kAdd>{});
    case kSubtract:
      return body(Constant<kSubtract>{});
    case kMultiply:
      return body(Constant<kMultiply>{});
    case kDivide:
      return body(Constant<kDivide>{});
    case kFma:
      return body(Constant<kFma>{});
    default:
      return body(Constant<kConvert>{});
  }
}

template <class Real>
SB_INLINE Real apply(int operation, Real a, Real b, Real c) {
  switch (operation) {
    case kSqrt:
      return root(a);
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kFma:
      return fused(a, b, c);
    default:
      return a;
  }
}

// The result's bits, for operands that `type` holds exactly.
// The 16-bit types go through float64: rounding twice is harmless for +, -, *, / and sqrt when
// the first precision is at least 2p + 2 (Figueroa), and fma has an exact product to round to odd.
template <class Real>
SB_INLINE u64 apply_in(int type, int operation, Real a, Real b, Real c) {
  Real result = apply(operation, a, b, c);
  if constexpr (sizeof(Real) == 4) {
    return result != result ? u32(FloatFormat(kFloat32).nan()) : bit_cast<u32>(result);
  } else {
    if (type != kFloat64 && operation == kFma && is_finite(result)) result = sum_to_odd(a * b, c);
    return round_double(type, result);
  }
}

// a b + c rounded once. Needs finite operands and a nonzero product.
SB_INLINE u64 round_fma(int type, Dyadic a, const Dyadic& b, Dyadic c) {
  const auto top_of = [](const Dyadic& x) { return x.exponent + 64 - leading_zeros(x.mantissa); };
  const int product_top = top_of(a) + top_of(b);
  const int addend_top = c.is_zero() ? product_top : top_of(c);
  const int top = greater(product_top, addend_top);
  // Neither term has more than 128 bits, so one that lies 192 places under the other only breaks
  // ties. Raising it to there keeps the window small.
  a.exponent += greater(top - 192 - product_top, 0);
  c.exponent += greater(top - 192 - addend_top, 0);
  i64 words[kCounters + 16] = {};
  FixedPoint sum(words, 1, {top - 320, kCounters + 16});
  deposit_product(sum, a, b);
  deposit(sum, c);
  return round_sum(type, sum);
}

// `nearest` is the float64 result, which is right wherever a zero operand decides the outcome.
SB_COLD u64 apply_exactly(int type, int operation, Dyadic a, Dyadic b, Dyadic c, double nearest) {
  const Dyadic one = {1, 0, false, false};
  if (operation == kSqrt || operation == kDivide) {
    if (a.is_zero() || (operation == kSqrt ? a.negative : b.is_zero())) {
      return round_double(type, nearest);
    }
    Leading value(a);
    if (operation == kSqrt) return value.round_root(type);
    value.divide(b);
    return value.round(type, a.negative != b.negative);
  }
  if (operation == kAdd || operation == kSubtract) {
    c = b;
    c.negative = b.negative != (operation == kSubtract);
  }
  if (operation != kMultiply && operation != kFma) b = one;
  if (a.is_zero() || b.is_zero()) {
    if (c.is_zero()) return round_double(type, nearest);
    return round_scaled(type, c.mantissa, c.exponent, false, c.negative);
  }
  return round_fma(type, a, b, c);
}

// The result's bits for operands of any types; those not used must be zero.
// The float64 result rounds again correctly unless it sits on a tie of the narrower type.
SB_INLINE u64 apply_mixed(int type, int operation, const int (&types)[3], const u64 (&bits)[3]) {
  if (!is_float(type)) {
    const u64 a = to_integer(types[0], bits[0]), b = to_integer(types[1], bits[1]);
    const u64 c = to_integer(types[2], bits[2]);
    if (operation == kSubtract) return a - b;
    return operation == kAdd || operation == kConvert ? a + b : a * b + c;
  }
  double x[3];
  bool finite = true, doubtful = false;
  SB_UNROLL
  for (int i = 0; i < 3; ++i) {
    x[i] = to_nearest_double(types[i], bits[i]);
    finite &= is_finite(x[i]);
    doubtful |= may_be_rounded(types[i], x[i]);
  }
  const double nearest = apply(operation, x[0], x[1], x[2]);
  if (type != kFloat64 && nearest != 0 && is_finite(nearest)) {
    const NarrowGrid grid(type);
    doubtful |=
        grid.nearest(real_of(bits_of(nearest) - 1)) != grid.nearest(real_of(bits_of(nearest) + 1));
  }
  if (!finite || !doubtful) return round_double(type, nearest);
  return apply_exactly(type, operation, decode(types[0], bits[0]), decode(types[1], bits[1]),
                       decode(types[2], bits[2]), nearest);
}

}  // namespace sb
