// The inverse hyperbolic sine.
#pragma once

#include "arith/functions/inverse_hyperbolic.h"

namespace sb {

// With a = |x| and root = sqrt(a^2 + 1), w = a + root and s = a / (1 + root).
struct Asinh {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughAreaError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real a = magnitude(x), root = rough_root(mul_add(a, a, 1.0));
    return with_sign_of(rough_area(a + root, a, 1 + root), x);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Real a = magnitude(x), one = splat<Real>(1);
    const Pair<Real> root = fine_root(one + exact_product(a, a));
    // Where it is used, the root is in 1's binade or just below.
    const Pair<Real> area = fine_area(a, root, {a, Real{}}, ordered_sum(one, root));
    return fine_result(argument_if_tiny(x, flipped_by(area, x)), kFineAreaError);
  }

  static SB_INLINE Special special(double x) { return {!is_finite(x) || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) {
    if (is_tiny(x)) return nudged(x, !x.negative);
    const Wide one = wide_of(1), square = x * x;
    const Wide t = x.with_sign(false) + square / (one + wide_root(one + square));
    return wide_area(t).with_sign(x.negative);
  }
};

}  // namespace sb
