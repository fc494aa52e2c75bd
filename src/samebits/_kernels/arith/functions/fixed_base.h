// 2^x and 10^x, both as e^z with z = x ln(base). Either can be an exact tie: 2^-1075 and 10^23 are.
#pragma once

#include "arith/functions/each/pow.h"

namespace sb {

template <int Base>
struct PowerOf {
  static constexpr bool kScales = true;
  // The rough z is within 2 u, and that grows by |z|. The fine z is off by under 2^-94, absolutely.
  static constexpr double kRoughError = Exp::kRoughError + 2 * kRoughExpLimit * kUnit;
  static constexpr double kLnHigh = Base == 2 ? kLn2.value : kLn10.value;
  static constexpr double kLnLow = Base == 2 ? kLn2.error : kLn10.error;
  static constexpr double kLimit = (kFineExpLimit - 1) / kLnHigh;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return Exp::rough(x * kLnHigh);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const FineExponential<Real> e(within(x, kLimit) * pair_of<Real>({kLnHigh, kLnLow}));
    return fine_result(e.exp(), e.kExpError + kPairError, e.k);
  }

  static SB_INLINE Special special(double x) { return Pow::special(Base, x); }
  static SB_INLINE Wide wide(const Wide& x) { return Pow::wide(wide_of(Base), x); }
};

}  // namespace sb
