// a b + c d + e rounded once, which is one part of a complex product. Throughout, u = 2^-53.
// An exact zero has the sign that IEEE 754 gives a sum: it is -0 only if every term is.
#pragma once

#include "arith/round_exact.h"

namespace sb {

template <class Number>
struct TwoProducts {
  Number a, b, c, d, e;  // templates read e only if `Adds`
};

// A sum cut toward zero, with the last bit set if it is inexact. Infinity, NaN and -0 pass.
template <class Real>
SB_INLINE Real odd_of(const Pair<Real>& sum) {
  const auto overshot = (bits_of(sum.value) ^ bits_of(sum.error)) >> 63;  // 0 or -1
  return magnitude(sum.error) > 0 ? real_of((bits_of(sum.value) + overshot) | 1) : sum.value;
}

// For float32 operands, whose products are exact: a b + c d rounded to float64.
template <class Real>
SB_INLINE Real nearest_narrow_sum(const TwoProducts<Real>& x) {
  return add_exact_product(x.c * x.d, x.a, x.b);
}

// Rounding that again to float32 can go wrong only if it is a tie of float32, subnormal or not, and
// then its last 28 bits are zero. So are those of any NaN that comes of float32 operands.
template <class Real>
SB_INLINE Rounded<Real> quick_narrow_sum(const TwoProducts<Real>& x) {
  const Real sum = nearest_narrow_sum(x);
  return {sum, (bits_of(sum) & 0xfffffff) != 0};
}

// Also for float32 operands: the sum rounded to odd, which float32 then rounds
// as it would the exact one (Boldo and Melquiond). If the second addition is inexact nothing
// cancelled in it, so the errors' sum has a finer grid than the result, and can round to odd first.
template <bool Adds, class Real>
SB_INLINE Real odd_narrow_sum(const TwoProducts<Real>& x) {
  const Pair<Real> first = two_sum(x.a * x.b, x.c * x.d);
  if constexpr (!Adds) return odd_of(first);
  const Pair<Real> second = two_sum(first.value, x.e);
  const Real rest = odd_of(two_sum(first.error, second.error));
  return magnitude(rest) > 0 ? odd_of(two_sum(second.value, rest)) : second.value;
}

// In float64. Each of the two or three additions of errors is off by at most u times its result,
// and lo -+ radius by u (|lo| + radius). The constant covers products whose errors underflow.
template <bool Adds, class Real>
SB_INLINE Rounded<Real> quick_sum(const TwoProducts<Real>& x) {
  const Real p = x.a * x.b, q = x.c * x.d;
  const Real errors = product_error(x.a, x.b, p) + product_error(x.c, x.d, q);
  Pair<Real> high = two_sum(p, q);
  Real lo = high.error + errors, size = magnitude(errors) + magnitude(lo);
  if constexpr (Adds) {
    high = two_sum(high.value, x.e);
    lo += high.error;
    size += magnitude(lo);
  }
  const Real radius = add_scaled(splat<Real>(4 * kUnderflowLoss), size, 0x1p-51);
  const Real lower = high.value + (lo - radius), upper = high.value + (lo + radius);
  return {upper, upper - lower == 0};
}

// The large terms go first, so that they cancel before their errors come. Ties keep zero slack.
template <bool Adds, class Real>
SB_INLINE Estimate<Real> careful_estimate(const TwoProducts<Real>& x) {
  const Real p = x.a * x.b, q = x.c * x.d;
  const Pair<Real> high = two_sum(p, q);
  Estimate<Real> sum = {high.value, high.error,
                        underflow_loss(x.a, x.b, p) + underflow_loss(x.c, x.d, q)};
  if constexpr (Adds) sum.add(x.e);
  sum.add(product_error(x.a, x.b, p));
  sum.add(product_error(x.c, x.d, q));
  return sum;
}

// A settled zero is exact, as any underflow leaves a slack that is far above the least number.
template <bool Adds, class Real>
SB_INLINE Rounded<Real> careful_sum(const TwoProducts<Real>& x) {
  const Rounded<Real> sum = settle_float64(careful_estimate<Adds>(x));
  Real plain = x.a * x.b + x.c * x.d;
  if constexpr (Adds) plain += x.e;
  return {((sum.value == 0) & (plain == 0)) ? plain : sum.value, sum.settled};
}

// The exact route, for elements of any type. Without an addend, e is -0.
class ExactProducts {
 public:
  SB_INLINE explicit ExactProducts(const TwoProducts<Dyadic>& x)
      : sum_(words_, 1, {kBase, kWords}) {
    deposit_product(sum_, x.a, x.b);
    deposit_product(sum_, x.c, x.d);
    deposit(sum_, x.e);
    sum_.carry();
    all_negative_ = x.a.negative != x.b.negative && x.c.negative != x.d.negative && x.e.negative;
  }

  SB_INLINE u64 round(int type) {
    const bool is_zero = !sum_.has_special() && sum_.is_zero();
    return is_zero ? FloatFormat(type).sign(all_negative_) : round_sum(type, sum_);
  }

  // To 53 bits, with no limit on the exponent. Needs finite terms, and uses the sum up.
  SB_INLINE Dyadic round_unbounded() {
    const int shift = sum_.is_zero() ? 0 : sum_.exponent_of(sum_.high);
    sum_.base -= shift;
    Dyadic rounded = decode(kFloat64, round(kFloat64));
    rounded.exponent += shift;
    return rounded;
  }

 private:
  static constexpr int kBase = -2176, kWords = 140;  // for any product of two float64s
  i64 words_[kWords] = {};
  FixedPoint sum_;
  bool all_negative_;
};

}  // namespace sb
