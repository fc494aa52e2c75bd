// What asinh, acosh and atanh share. Each is the logarithm of some w >= 1, as in logarithm.h.
// Near w = 1 a rounded w has lost the result's digits, so there s = (w - 1) / (w + 1) comes from
// another formula. Elsewhere the result exceeds 0.34, and takes on under 3 times the error of w.
#pragma once

#include "arith/functions/logarithm.h"
#include "arith/functions/roots.h"

namespace sb {

// For w = a + root, where the root is within 6 u: then s is within 10 u, and w within 7 u.
constexpr double kRoughAreaError = kRoughLogError + 21 * kUnit;
constexpr double kFineAreaError = kFineLogError + kPairError;

// From here up, sqrt(x^2 + 1) and sqrt(x^2 - 1) are x to within 2^-120.
constexpr double kHugeArgument = 0x1p60;

// ln w, where s = above / below. It is NaN unless w is finite.
template <class Real>
SB_INLINE Real rough_area(Real w, Real above, Real below) {
  const Binade<Real> binade(w);
  const auto near_one = binade.e == 0;
  const Real s = (near_one ? above : binade.f) * reciprocal(near_one ? below : 2 + binade.f);
  return nan_unless(w < infinity(), mul_add(binade.e, kLn2.value, twice_atanh(s)));
}

// The same for w = a + root, which is halved so that it cannot overflow.
template <class Real>
SB_INLINE Pair<Real> fine_area(Real a, Pair<Real> root, Pair<Real> above, Pair<Real> below) {
  root = either(a > kHugeArgument, Pair<Real>{a, Real{}}, root);
  const Pair<Real> half = 0.5 * a + scaled(root, splat<Real>(0.5));
  const Binade<Real> binade(half.value);
  const Pair<Real> f = two_sum(binade.f, half.error * two_to(-at_most(binade.e, 1000)));
  const auto near_one = binade.e == -1;
  const Pair<Real> s =
      either(near_one, above, f) / either(near_one, below, ordered_sum(splat<Real>(2), f));
  return add_binades(nan_unless(half.value < infinity(), binade.e + 1), twice_atanh(s));
}

// ln(1 + t) for t >= 0. With t within 20 w, it is within 2^-244.
SB_COLD Wide wide_area(Wide t) {
  if (t.exponent < -1) return twice_atanh(t / (wide_of(2) + t));
  return wide_logarithm(wide_of(1) + t).ln();
}

}  // namespace sb
