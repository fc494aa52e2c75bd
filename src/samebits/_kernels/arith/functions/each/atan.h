// The inverse tangent, which is the angle of the point (1, x).
#pragma once

#include "arith/functions/arctangent.h"

namespace sb {

struct Atan {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughAngleError;
  static constexpr double kLimit = 0x1p200;  // from here up, the result is pi / 2 to within 2^-200

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return in_octant(slope_of(x).rough_angle(), x, splat<Real>(1));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Pair<Real> angle = in_octant(slope_of(x).fine_angle(), x, splat<Real>(1));
    return fine_result(argument_if_tiny(x, angle), kFineAngleError);
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_angle(x, wide_of(1)); }

 private:
  template <class Real>
  static SB_INLINE Slope<Real> slope_of(Real x) {
    return {at_most(magnitude(x), 1), at_least(at_most(magnitude(x), kLimit), 1)};
  }
};

}  // namespace sb
