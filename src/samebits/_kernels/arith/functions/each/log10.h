// The logarithm to base 10. Its exact results are integers up to 22, which every type holds.
#pragma once

#include "arith/functions/each/log.h"

namespace sb {

struct Log10 {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = Log::kRoughError + 2 * kUnit;  // the factor and its product

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return Log::rough(x) * kLog10E.value;
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    return fine_result(Log::fine(x).pair * pair_of<Real>(kLog10E), kFineLogError + kPairError);
  }

  static SB_INLINE Special special(double x) { return Log::special(x); }
  static SB_INLINE Wide wide(const Wide& x) { return Log::wide(x) * wide_log10_e(); }
};

}  // namespace sb
