// What exp and its relatives share: e^x = 2^k (1 + m), where m = e^r - 1 and r = x - k ln 2.
// k is an integer within 0.50001 of x / ln 2, so |r| < 0.3466 and -0.293 < m < 0.415.
// Unless k = 0, x less k times a double near ln 2, rounded or not, is a multiple of 2^-54 below
// 1/2.
#pragma once

#include "arith/functions/constants.h"

namespace sb {

// Past these, e^x rounds to zero or infinity in the narrow types, and in all types.
constexpr double kRoughExpLimit = 110, kFineExpLimit = 760;

template <class Real>
struct RoughExponential {
  // An error in m grows by |m| / (1 + m) < 0.42 in e^x. r is off by |k| 2^-55 + u / 4 < 41 u,
  // absolutely. In e^x - 1 the first grows by at most 1.42 (at k = 1), and the second stays < 42 u.
  static constexpr double kExpError = 0.42 * kRoughExpm1.error + 43 * kUnit;
  static constexpr double kExpm1Error = 1.42 * kRoughExpm1.error + 46 * kUnit;

  Real power, m;

  // Needs |x| <= kRoughExpLimit.
  SB_INLINE explicit RoughExponential(Real x) {
    const Real shifted = mul_add(x, kLog2E.value, kIntegerShift + 1023);
    const Real r = cancelling_mul_add(shifted - (kIntegerShift + 1023), -kLn2.value, x);
    power = real_of((bits_of(shifted) & 0x7ff) << 52);
    m = r * kRoughExpm1(r);
  }

  SB_INLINE Real exp() const { return mul_add(m, power, power); }
  SB_INLINE Real expm1() const { return mul_add(m, power, power - 1); }
};

template <class Real>
struct FineExponential {
  // As above, with r off by under 2^-93 absolutely, and not at all if k = 0.
  static constexpr double kExpError = 0.42 * kFineExpm1.error + 2 * kPairError;
  static constexpr double kExpm1Error = 1.42 * kFineExpm1.error + 4 * kPairError;

  Real k;
  Pair<Real> m;

  // Needs |x| <= kFineExpLimit, and an error part below 2^-42.
  SB_INLINE explicit FineExponential(Pair<Real> x) {
    k = mul_add(x.value, kLog2E.value, kIntegerShift) - kIntegerShift;
    // The first part is exact.
    const Pair<Real> r =
        two_sum(cancelling_mul_add(k, -kLn2.value, x.value), mul_add(k, -kLn2.error, x.error));
    m = r * kFineExpm1(r);
  }
  SB_INLINE explicit FineExponential(Real x) : FineExponential(Pair<Real>{x, Real{}}) {}

  // e^x / 2^k
  SB_INLINE Pair<Real> exp() const { return ordered_sum(splat<Real>(1), m); }

  // (e^x - 1) / 2^k. Needs k >= -200.
  SB_INLINE Pair<Real> expm1() const {
    const Pair<Real> whole = two_sum(splat<Real>(1), -two_to(-at_most(k, 200)));
    const Pair<Real> sum = ordered_sum(whole.value, m);
    return {sum.value, sum.error + whole.error};
  }

  // 2^k, for a term that is added to 1 or 2. Below 2^-200 its size does not matter.
  SB_INLINE Real power_beside_one() const { return two_to(at_least(k, -200)); }
};

// r is off by under 2^13 w absolutely, and 45 terms add under 2^9 w, so both are within 2^-240.
struct WideExponential {
  int k;
  Wide m;

  SB_INLINE Wide exp() const { return (wide_of(1) + m).times_two_to(k); }
  SB_INLINE Wide expm1() const { return k == 0 ? m : exp() - wide_of(1); }
};

SB_COLD WideExponential wide_exponential(Wide x) {
  x = x.capped(11);
  const int k = int(mul_add(x.roughly(), kLog2E.value, kIntegerShift) - kIntegerShift);
  const Wide r = x - wide_ln2() * wide_of(k);
  return {k, r * sum_series(r, {1, 0, 1, 1, 0})};
}

}  // namespace sb
