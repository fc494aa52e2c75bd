// The angle of the point (x, y), from the slope low / high <= 1 of its legs.
// atan(low / high) = atan c + atan t, where t = (low - c high) / (high + c low) and |t| <= 1/4.
// c is 0, 1/2 or 1, so the products are exact, and so is the difference (Sterbenz).
// As |atan t| is at most the angle, neither the sum nor a reflection makes its error grow.
#pragma once

#include "arith/functions/constants.h"
#include "arith/functions/legs.h"

namespace sb {

// t is within 4 u. Its square, the product, the constants and the sums add under 8 u.
constexpr double kRoughAngleError = kRoughAtan.error + 12 * kUnit;
constexpr double kFineAngleError = kFineAtan.error + 6 * kPairError;

// Needs `high` from 2^-900 to 2^900, or NaN.
template <class Real>
struct Slope {
  Real low, high;

  SB_INLINE Real of_centre(double at_half, double at_one) const {
    const Real lower = low > 0.25 * high ? splat<Real>(at_half) : Real{};
    return low > 0.75 * high ? splat<Real>(at_one) : lower;
  }

  SB_INLINE Real rough_angle() const {
    const Real c = of_centre(0.5, 1),
               t = mul_add(-c, high, low) * reciprocal(mul_add(c, low, high));
    return mul_add(t, kRoughAtan(t * t), of_centre(kAtanOfHalf.value, kPi.value / 4));
  }

  // Needs a `low` that is zero, or above 2^-900 and 2^-900 high.
  SB_INLINE Pair<Real> fine_angle() const {
    const Real c = of_centre(0.5, 1);
    const Pair<Real> t = Pair<Real>{mul_add(-c, high, low), Real{}} / ordered_sum(high, c * low);
    const Pair<Real> sum =
        ordered_sum(of_centre(kAtanOfHalf.value, kPi.value / 4), t * kFineAtan(normal(t * t)));
    return {sum.value, sum.error + of_centre(kAtanOfHalf.error, kPi.error / 4)};
  }
};

// n pi + factor angle. Needs n = 0, or a power of two that makes the first term the larger, and a
// factor that is a power of two but for its sign.
template <class Real>
SB_INLINE Real reflected(Real angle, Real n, Real factor) {
  return mul_add(angle, factor, n * kPi.value);
}
template <class Real>
SB_INLINE Pair<Real> reflected(Pair<Real> angle, Real n, Real factor) {
  const Pair<Real> sum = ordered_sum(n * kPi.value, scaled(angle, factor));
  return {sum.value, mul_add(n, kPi.error, sum.error)};
}

// The slope's angle, moved to the octant of (x, y).
template <class Angle, class Real>
SB_INLINE Angle in_octant(Angle angle, Real y, Real x) {
  const auto steep = magnitude(y) > magnitude(x);
  const Real side = with_sign_of(splat<Real>(1), x);
  const Real n = steep ? splat<Real>(0.5) : mul_add(side, -0.5, 0.5);
  return flipped_by(reflected(angle, n, steep ? -side : side), y);
}

// For any operands, zeros and infinities included. At most 105 terms keep it within 2^-243.
//
// A slope can be a tie, and below 2^-116 its angle differs from it by too little to see. The nudge
// outweighs the quotient's error, and a slope that is no tie is over 2^-119 from one.
SB_COLD Wide wide_angle(Wide y, Wide x) {
  const Wide rise = y.with_sign(false), run = x.with_sign(false);
  const bool steep = (run - rise).negative;
  const Wide low = steep ? run : rise, high = steep ? rise : run;
  Wide angle = low;
  if (!low.is_zero()) {
    const Wide slope = low / high;
    const bool shifts = slope.roughly() > kRootOfTwo - 1;
    const Wide t = shifts ? (low - high) / (low + high) : slope;
    angle =
        slope.exponent <= -116 ? nudged(slope, true) : t * sum_series(-(t * t), {-1, 2, 1, 2, 0});
    if (shifts) angle = wide_pi().times_two_to(-2) + angle;
  }
  if (steep) angle = wide_pi().times_two_to(-1) - angle;
  return (x.negative ? wide_pi() - angle : angle).with_sign(y.negative);
}

}  // namespace sb
