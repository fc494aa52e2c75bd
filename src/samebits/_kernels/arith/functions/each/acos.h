// The inverse cosine.
#pragma once

#include "arith/functions/arcsine.h"

namespace sb {

// pi / 2 -+ arc, 2 arc or pi - 2 arc. None of them makes the arc's error grow.
struct Acos {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughArcError + 2 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return from_arc(rough_arc(x), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    return fine_result(from_arc(fine_arc(x), x), kFineArcError + kPairError);
  }

  static SB_INLINE Special special(double x) { return {!(magnitude(x) <= 1), not_a_number()}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_angle(other_leg(x), x); }

 private:
  template <class Angle, class Real>
  static SB_INLINE Angle from_arc(Angle arc, Real x) {
    const Real end = x < 0 ? splat<Real>(1) : Real{}, n = is_outer(x) ? end : splat<Real>(0.5);
    return reflected(arc, n, flipped_by(is_outer(x) ? splat<Real>(2) : splat<Real>(-1), x));
  }
};

}  // namespace sb
