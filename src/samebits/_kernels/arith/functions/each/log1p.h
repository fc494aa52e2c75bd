// ln(1 + x).
#pragma once

#include "arith/functions/each/log.h"

namespace sb {

struct Log1p {
  static constexpr bool kScales = false;
  // Where e is not zero the result exceeds 0.34, so the rounding of 1 + x adds under 3 u.
  static constexpr double kRoughError = kRoughLogError + 3 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(1 + x);
    const Real log = mul_add(binade.e, kLn2.value, rough_log1p(binade.e == 0 ? x : binade.f));
    return nan_unless(is_positive_normal(1 + x), with_sign_of(log, x));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Pair<Real> sum = two_sum(splat<Real>(1), x);
    const Binade<Real> binade(sum.value);
    // f takes back what the sum lost. It is zero or else the larger of the two.
    const Pair<Real> f = ordered_sum(nan_unless(is_positive_normal(sum.value), binade.f),
                                     sum.error * two_to(-at_most(binade.e, 1000)));
    return fine_result(argument_if_tiny(x, add_binades(binade.e, fine_log1p(f))), kFineLogError);
  }

  static SB_INLINE Special special(double x) {
    return x == 0 ? Special{true, x} : Log::special(1 + x);
  }
  // 1 + x is exact up to 2^255, and beyond that its rounding does not show.
  static SB_INLINE Wide wide(const Wide& x) {
    return is_tiny(x) ? nudged(x, true) : wide_logarithm(wide_of(1) + x).ln();
  }
};

}  // namespace sb
