// The inverse tangent, which is the angle of the point (1, x).
#pragma once

#include "arith/functions/arctangent.h"

namespace sb {

struct Atan {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughLongAtan.error + 12 * kUnit;  // as in arctangent.h
  static constexpr double kLimit = 0x1p200;  // from here up, the result is pi / 2 to within 2^-200

  // About 0, pi / 4 or pi / 2. The longer polynomial costs less than sorting the legs would.
  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real a = magnitude(x), one = splat<Real>(1);
    const auto middle = a > kRootOfTwo - 1, steep = a > kRootOfTwo + 1;
    const Real above = middle ? a - 1 : a, below = middle ? a + 1 : one;
    const Real t = (steep ? -one : above) * reciprocal(steep ? a : below);
    const Real centre = middle ? splat<Real>(kPi.value / 4) : Real{};
    return with_sign_of(mul_add(t, kRoughLongAtan(t * t), steep ? centre + centre : centre), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Real a = at_most(magnitude(x), kLimit);
    const Slope<Real> slope = {at_most(a, 1), at_least(a, 1)};
    const Pair<Real> angle = in_octant(slope.fine_angle(), x, splat<Real>(1));
    return fine_result(argument_if_tiny(x, angle), kFineAngleError);
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_angle(x, wide_of(1)); }
};

}  // namespace sb
