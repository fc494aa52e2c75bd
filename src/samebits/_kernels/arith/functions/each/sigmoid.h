// 1 / (1 + e^-x).
#pragma once

#include "arith/functions/each/exp.h"

namespace sb {

// E / (1 + E) with E = e^x, which passes on at most E's error.
struct Sigmoid {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = Exp::kRoughError + 3 * kUnit;
  static constexpr double kLimit = 50;  // from here up, the result rounds to 1

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return reciprocal(1 + Exp::rough(-x));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(at_least(at_most(x, kLimit), -kFineExpLimit));
    const Pair<Real> above = e.exp();
    const Pair<Real> below = splat<Real>(1) + scaled(above, e.power_beside_one());
    return fine_result(above / below, e.kExpError + 2 * kPairError, e.k);
  }

  static SB_INLINE Special special(double x) { return {x != x, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    const Wide e = wide_exponential(x).exp();
    return e / (wide_of(1) + e);
  }
};

}  // namespace sb
