// e^x.
#pragma once

#include "arith/functions/exponential.h"

namespace sb {

struct Exp {
  static constexpr bool kScales = true;
  static constexpr double kRoughError = RoughExponential<double>::kExpError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return RoughExponential<Real>(within(x, kRoughExpLimit)).exp();
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(within(x, kFineExpLimit));
    return fine_result(e.exp(), e.kExpError, e.k);
  }

  static SB_INLINE Special special(double x) { return {x != x, x}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_exponential(x).exp(); }
};

}  // namespace sb
