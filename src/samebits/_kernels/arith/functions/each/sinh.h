// The hyperbolic sine.
#pragma once

#include "arith/functions/each/expm1.h"

namespace sb {

// (E + E / (E + 1)) / 2 with E = e^|x| - 1, which passes on at most E's error.
struct Sinh {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = Expm1::kRoughError + 5 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real e = RoughExponential<Real>(at_most(magnitude(x), kRoughExpLimit)).expm1();
    const Real half = with_sign_of(0.5 * e, x);
    return mul_add(half, reciprocal(e + 1), half);
  }

  // Both of the quotient's parts come from one m, and so err together, as above.
  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(at_most(magnitude(x), kFineExpLimit));
    const Pair<Real> first = e.expm1(),
                     second = scaled(first / e.exp(), two_to(-at_most(e.k, 200)));
    const Pair<Real> sum = first.value + second;
    const Real half = with_sign_of(splat<Real>(0.5), x);
    return fine_result(
        argument_if_tiny(x, scaled<Real>({sum.value, sum.error + first.error}, half)),
        e.kExpm1Error + 3 * kPairError, e.k);
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    if (is_tiny(x)) return nudged(x, x.negative);
    const Wide e = wide_exponential(x.with_sign(false)).expm1();
    return (e + e / (e + wide_of(1))).times_two_to(-1).with_sign(x.negative);
  }
};

}  // namespace sb
