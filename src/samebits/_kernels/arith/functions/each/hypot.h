// sqrt(x^2 + y^2), which can be an exact tie.
#pragma once

#include "arith/functions/legs.h"
#include "arith/functions/roots.h"

namespace sb {

struct Hypot {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = 5 * kUnit;

  // Where the sum leaves rough_root's range, the result is far outside that of the narrow types.
  template <class Real>
  static SB_INLINE Real rough(Real x, Real y) {
    return rough_root(mul_add(x, x, y * y));
  }

  // The sum is within 3 u^2 and has an error part under 2 u, so its root is within 45 u^2.
  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x, Real y) {
    Legs<Real> legs(x, y);
    const Real exponent = legs.moderate();
    const Pair<Real> larger = exact_product(legs.high, legs.high);
    const Pair<Real> sum = ordered_sum(larger.value, exact_product(legs.low, legs.low));
    return fine_result(fine_root<Real>({sum.value, sum.error + larger.error}), 0x1p-100, exponent);
  }

  // An infinity outranks a NaN.
  static SB_INLINE Special special(double x, double y) {
    if (magnitude(x) == infinity() || magnitude(y) == infinity()) return {true, infinity()};
    return {x != x || y != y, not_a_number()};
  }

  // This always decides. If the exponents are within 40 of each other, the sum is exact, and
  // differs from the square of a tie by 2^-210 of itself or not at all. Otherwise the only tie in
  // reach is the larger operand, and the result exceeds that by over 2^-235 or is nudged past it.
  static SB_INLINE Wide wide(const Wide& x, const Wide& y) {
    const Wide high = (x.exponent < y.exponent ? y : x).with_sign(false);
    const Wide low = x.exponent < y.exponent ? x : y;
    if (low.is_zero()) return high;
    if (high.exponent - low.exponent > 116) return nudged(high, false);
    const Wide sum = high * high + low * low, near = wide_root(sum), tie = shortened(near);
    return (tie * tie - sum).is_zero() ? tie : near;
  }
};

}  // namespace sb
