// x^y, which can be an exact tie.
#pragma once

#include "arith/functions/each/exp.h"
#include "arith/functions/each/log.h"

namespace sb {

// |x| as an odd integer times a power of two. Needs a nonzero x of at most 64 bits.
struct OddPart {
  u64 odd;
  int exponent;

  SB_INLINE explicit OddPart(const Wide& x) {
    const int zeros = 63 - leading_zeros(x.word[0] & (0 - x.word[0]));
    odd = x.word[0] >> zeros, exponent = x.exponent - 64 + zeros;
  }
};

// |x|^y if it is a number of at most 64 bits, as every tie is, and otherwise zero.
// For y = n / 2^k with n odd, |x| must have k exact square roots, and be a power of two if y < 0.
SB_INLINE Wide exact_power(const Wide& x, const Wide& y) {
  const Wide none = wide_of(0);
  if (y.exponent > 12) return none;  // too many bits, or else out of every type's range
  OddPart base(x), count(y);
  if (y.negative && base.odd != 1) return none;
  SB_NO_UNROLL
  for (; count.exponent < 0; ++count.exponent) {
    const u64 side = u64(root(double(base.odd)) + 0.5);
    if (side * side != base.odd || base.exponent % 2 != 0) return none;
    base.odd = side, base.exponent /= 2;
  }
  const int n = int(count.odd << count.exponent);
  u128 power = 1;
  SB_NO_UNROLL
  for (int i = 0; i < n && base.odd != 1; ++i) {
    power = u128(u64(power)) * base.odd;
    if (power >> 64 != 0) return none;
  }
  return wide_of(Dyadic{u64(power), base.exponent * (y.negative ? -n : n), false, false});
}

// +-e^z with z = y ln |x|. The logarithm's error grows by |z|.
struct Pow {
  static constexpr bool kScales = true;
  static constexpr double kRoughError =
      Exp::kRoughError + kRoughExpLimit * (Log::kRoughError + kUnit);

  template <class Real>
  static SB_INLINE Real rough(Real x, Real y) {
    const Real usual = Log::rough(magnitude(x)), log = x == 0 ? splat<Real>(-infinity()) : usual;
    return Exp::rough(y * log) * sign_of_power(x, y);
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x, Real y) {
    const Pair<Real> log = normal(Log::fine(magnitude(x)).pair);
    Pair<Real> z = y * Pair<Real>{x == 0 ? splat<Real>(-infinity()) : log.value, log.error};
    z = either(magnitude(z.value) > kFineExpLimit,
               Pair<Real>{with_sign_of(splat<Real>(kFineExpLimit), z.value), Real{}}, z);
    const FineExponential<Real> e(z);
    return {scaled(e.exp(), sign_of_power(x, y)), e.k,
            mul_add(magnitude(z.value), kFineLogError + kPairError, e.kExpError)};
  }

  // Zeros and infinities are left to `wide`, which sees every bit of a long integer y.
  static SB_INLINE Special special(double x, double y) {
    if (x == 1 || y == 0) return {true, 1};
    const bool fractional = magnitude(y) < 0x1p52 && double(i64(y)) != y;
    return {x != x || y != y || (x < 0 && is_finite(x) && fractional), not_a_number()};
  }

  // z is off by under 760 (2^-245 + w) absolutely, so the result is within 2^-234.
  static SB_INLINE Wide wide(const Wide& x, const Wide& y) {
    const bool negative = x.negative && OddPart(y).exponent == 0;
    if (x.is_zero() || x.is_infinite()) {
      const int far = x.is_zero() == y.negative ? Wide::kFar : -Wide::kFar;
      return wide_of(1).times_two_to(far).with_sign(negative);
    }
    const Wide size = x.with_sign(false), exact = exact_power(size, y);
    if (!exact.is_zero()) return exact.with_sign(negative);
    return wide_exponential(wide_logarithm(size).ln() * y).exp().with_sign(negative);
  }

 private:
  // 1 or -1. It is NaN if x has a minus sign and y is not an integer below 2^52.
  template <class Real>
  static SB_INLINE Real sign_of_power(Real x, Real y) {
    const Real one = splat<Real>(1), shifted = magnitude(y) + 0x1p52;
    const auto whole = (shifted - 0x1p52 == magnitude(y)) & (shifted < 0x1p53);
    const Real if_negative = nan_unless(whole, flipped_by(one, last_bit_as_sign(shifted)));
    return bits_of(x) < 0 ? if_negative : one;
  }
};

}  // namespace sb
