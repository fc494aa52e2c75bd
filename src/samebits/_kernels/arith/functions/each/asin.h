// The inverse sine.
#pragma once

#include "arith/functions/arcsine.h"

namespace sb {

// pi / 2 less twice the arc is at least the arc itself, so the arc's error counts at most twice.
struct Asin {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = 2 * kRoughArcError + 3 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return from_arc(rough_arc(x), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    return fine_result(argument_if_tiny(x, from_arc(fine_arc(x), x)),
                       2 * kFineArcError + kPairError);
  }

  static SB_INLINE Special special(double x) {
    return {!(magnitude(x) <= 1) || x == 0, x == 0 ? x : not_a_number()};
  }
  static SB_INLINE Wide wide(const Wide& x) {
    return is_tiny(x) ? nudged(x, x.negative) : wide_angle(x, other_leg(x));
  }

 private:
  template <class Angle, class Real>
  static SB_INLINE Angle from_arc(Angle arc, Real x) {
    const Real n = is_outer(x) ? splat<Real>(0.5) : Real{};
    return flipped_by(reflected(arc, n, is_outer(x) ? splat<Real>(-2) : splat<Real>(1)), x);
  }
};

}  // namespace sb
