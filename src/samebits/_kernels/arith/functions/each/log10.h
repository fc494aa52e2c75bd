// The logarithm to base 10. Its exact results are integers up to 22, which every type holds.
#pragma once

#include "arith/functions/each/log.h"

namespace sb {

struct Log10 {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = Log::kRoughError + 2 * kUnit;  // the factor and its product

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return Log::rough(x) * kLog10E;
  }

  // As in logarithm.h, with a shorter polynomial, since no power magnifies its error.
  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Binade<Real> binade = checked_binade(x);
    const Pair<Real> s = Pair<Real>{binade.f, Real{}} / ordered_sum(splat<Real>(2), binade.f);
    const Pair<Real> whole = binade.e * pair_of<Real>(kLog10Of2);
    const Pair<Real> sum = ordered_sum(whole.value, s * kFineLog10(normal(s * s)));
    return fine_result<Real>({sum.value, sum.error + whole.error},
                             1.001 * kFineLog10.error + 8 * kPairError);
  }

  static SB_INLINE Special special(double x) { return Log::special(x); }
  static SB_INLINE Wide wide(const Wide& x) { return Log::wide(x) * wide_log10_e(); }
};

}  // namespace sb
