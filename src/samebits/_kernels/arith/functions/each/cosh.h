// The hyperbolic cosine.
#pragma once

#include "arith/functions/each/exp.h"

namespace sb {

// (E + 1 / E) / 2 with E = e^|x|, which passes on at most E's error.
struct Cosh {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = Exp::kRoughError + 2 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real e = RoughExponential<Real>(at_most(magnitude(x), kRoughExpLimit)).exp();
    return 0.5 * (e + reciprocal(e));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(at_most(magnitude(x), kFineExpLimit));
    const Pair<Real> first = e.exp(), above = {two_to(-2 * at_most(e.k, 200)), Real{}};
    const Pair<Real> sum = first.value + above / first;
    return fine_result<Real>({sum.value, sum.error + first.error}, e.kExpError + 2 * kPairError,
                             e.k - 1);
  }

  static SB_INLINE Special special(double x) { return {x != x, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    const Wide e = wide_exponential(x).exp();
    return (e + wide_of(1) / e).times_two_to(-1);
  }
};

}  // namespace sb
