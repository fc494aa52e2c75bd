// The hyperbolic tangent.
#pragma once

#include "arith/functions/each/expm1.h"

namespace sb {

// E / (E + 2) with E = e^2|x| - 1, which passes on at most E's error.
struct Tanh {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = Expm1::kRoughError + 4 * kUnit;
  static constexpr double kLimit = 20;  // from here up, the result rounds to 1

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real e = RoughExponential<Real>(2 * at_most(magnitude(x), kLimit)).expm1();
    return with_sign_of(e * reciprocal(e + 2), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(2 * at_most(magnitude(x), kLimit));
    const Pair<Real> above = e.expm1(), below = two_to(1 - e.k) + above;
    return fine_result(argument_if_tiny(x, flipped_by(above / below, x)),
                       e.kExpm1Error + 2 * kPairError);
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    if (is_tiny(x)) return nudged(x, !x.negative);
    const Wide e = wide_exponential(x.with_sign(false).times_two_to(1)).expm1();
    return (e / (e + wide_of(2))).with_sign(x.negative);
  }
};

}  // namespace sb
