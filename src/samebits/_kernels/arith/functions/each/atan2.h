// The angle of the point (x, y). As in C, y comes first.
#pragma once

#include "arith/functions/arctangent.h"

namespace sb {

struct Atan2 {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughAngleError;

  // Where t underflows, the narrow types round it to zero.
  template <class Real>
  static SB_INLINE Real rough(Real y, Real x) {
    const Slope<Real> slope = slope_of(Legs<Real>(x, y));
    const auto in_range = (slope.high >= 0x1p-900) & (slope.high <= 0x1p900);
    return nan_unless(in_range, in_octant(slope.rough_angle(), y, x));
  }

  // Gives up on an infinity, and on slopes so small that an error part could underflow.
  template <class Real>
  static SB_INLINE Fine<Real> fine(Real y, Real x) {
    Legs<Real> legs(x, y);
    const auto on_axis = legs.low == 0;
    legs.moderate();
    legs.low = nan_unless(on_axis | (legs.low > 0x1p-470 * legs.high), legs.low);
    return fine_result(in_octant(slope_of(legs).fine_angle(), y, x), kFineAngleError);
  }

  static SB_INLINE Special special(double x, double y) {
    return {x != x || y != y, not_a_number()};
  }
  static SB_INLINE Wide wide(const Wide& y, const Wide& x) { return wide_angle(y, x); }

 private:
  // The origin has the slope of the x axis.
  template <class Real>
  static SB_INLINE Slope<Real> slope_of(Legs<Real> legs) {
    return {legs.low, legs.high == 0 ? splat<Real>(1) : legs.high};
  }
};

}  // namespace sb
