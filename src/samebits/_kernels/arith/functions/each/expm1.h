// e^x - 1.
#pragma once

#include "arith/functions/exponential.h"

namespace sb {

struct Expm1 {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = RoughExponential<double>::kExpm1Error;
  static constexpr double kLeast = -50;  // from here down, the result rounds to -1

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return with_sign_of(RoughExponential<Real>(within(x, kRoughExpLimit)).expm1(), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(at_least(at_most(x, kFineExpLimit), kLeast));
    return fine_result(argument_if_tiny(x, e.expm1()), e.kExpm1Error, e.k);
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    return is_tiny(x) ? nudged(x, false) : wide_exponential(x).expm1();
  }
};

}  // namespace sb
