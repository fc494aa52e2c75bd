// The inverse hyperbolic tangent.
#pragma once

#include "arith/functions/inverse_hyperbolic.h"

namespace sb {

// Half of ln w, with w = (1 + a) / (1 - a) and a = |x|. That quotient is never formed: with
// d = 2^e (1 - a), s = (1 + a - d) / (1 + a + d), which is a itself where e = 0.
struct Atanh {
  static constexpr bool kScales = false;
  // Rounding 1 + a and 1 - a moves w by under 2 u.
  static constexpr double kRoughError = kRoughLogError + 6 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real a = magnitude(x), more = 1 + a, e = binades_between(more, 1 - a);
    const Real d = (1 - a) * two_to(e), s = (e == 0 ? a + a : more - d) * reciprocal(more + d);
    const Real log = mul_add(e, kLn2.value, twice_atanh(s));
    return nan_unless(a < 1, with_sign_of(0.5 * log, x));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Real a = nan_unless(magnitude(x) < 1, magnitude(x)), one = splat<Real>(1);
    const Pair<Real> more = ordered_sum(one, a), less = ordered_sum(one, -a);
    const Real e = binades_between(more.value, less.value);
    const Pair<Real> d = scaled(less, two_to(e)), sum = more.value + d;
    const Pair<Real> gap = two_sum(more.value - d.value, more.error - d.error);  // Sterbenz
    const Pair<Real> s = either(e == 0, Pair<Real>{a + a, Real{}}, gap) /
                         Pair<Real>{sum.value, sum.error + more.error};
    const Pair<Real> area = scaled(add_binades(e, twice_atanh(s)), with_sign_of(0.5 * one, x));
    return fine_result(argument_if_tiny(x, area), kFineAreaError);
  }

  static SB_INLINE Special special(double x) {
    const double at_end = magnitude(x) == 1 ? x * infinity() : not_a_number();
    return {!(magnitude(x) < 1) || x == 0, x == 0 ? x : at_end};
  }
  static SB_INLINE Wide wide(const Wide& x) {
    if (is_tiny(x)) return nudged(x, x.negative);
    const Wide a = x.with_sign(false), t = a.times_two_to(1) / (wide_of(1) - a);
    return wide_area(t).times_two_to(-1).with_sign(x.negative);
  }

 private:
  // log2(more / less) to the nearest integer. A difference of bits borrows from the exponents just
  // if the first significand is the smaller. Needs more >= less > 0.
  template <class Real>
  static SB_INLINE Real binades_between(Real more, Real less) {
    const auto gap = bits_of(magnitude(more * kRootOfTwo)) - bits_of(magnitude(less));
    return real_of(bits_of(kIntegerShift) | ((gap >> 52) & 0x7ff)) - kIntegerShift;
  }
};

}  // namespace sb
