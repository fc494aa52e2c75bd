// The logarithm to base 2.
#pragma once

#include "arith/functions/each/log.h"

namespace sb {

// At a power of two f = 0, so every stage gives e exactly.
struct Log2 {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughLogError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(x);
    return nan_unless(is_positive_normal(x),
                      mul_add(rough_log1p(binade.f), kLog2E.value, binade.e));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Binade<Real> binade = checked_binade(x);
    const Pair<Real> rest = fine_log1p<Real>({binade.f, Real{}}) * pair_of<Real>(kLog2E);
    return fine_result(ordered_sum(binade.e, rest), kFineLogError);
  }

  static SB_INLINE Special special(double x) { return Log::special(x); }
  static SB_INLINE Wide wide(const Wide& x) {
    const WideLogarithm log = wide_logarithm(x);
    return wide_of(log.e) + log.rest / wide_ln2();
  }
};

}  // namespace sb
