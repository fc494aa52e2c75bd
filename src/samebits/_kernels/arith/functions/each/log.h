// The natural logarithm.
#pragma once

#include "arith/functions/logarithm.h"

namespace sb {

struct Log {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughLogError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(x);
    return nan_unless(is_positive_normal(x), mul_add(binade.e, kLn2.value, rough_log1p(binade.f)));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Binade<Real> binade = checked_binade(x);
    return fine_result(add_binades(binade.e, fine_log1p<Real>({binade.f, Real{}})), kFineLogError);
  }

  static SB_INLINE Special special(double x) {
    return {!(x > 0 && x < infinity()), x == 0 ? -infinity() : x < 0 ? not_a_number() : x};
  }
  static SB_INLINE Wide wide(const Wide& x) { return wide_logarithm(x).ln(); }
};

}  // namespace sb
