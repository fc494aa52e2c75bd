// What the logarithms share: x = 2^e (1 + f) with 1 + f in about [sqrt(1/2), sqrt(2)).
// ln(1 + f) = 2 atanh s = s Q(s^2), where s = f / (2 + f) and |s| < 0.1716.
// As |ln(1 + f)| < 1.001 |ln x| and |e ln 2| < 2.001 |ln x|, the sum of the two cancels little.
#pragma once

#include "arith/functions/constants.h"

namespace sb {

template <class Real>
struct Binade {
  static constexpr i64 kStart = 0x3fe6a09e00000000;  // the bits of about sqrt(1/2)

  Real e, f;

  // Exact for a normal x, whose sign is ignored.
  SB_INLINE explicit Binade(Real x) {
    const auto offset = bits_of(magnitude(x)) - kStart;
    const auto field = ((offset >> 52) + 1023) & 0x7ff;
    e = real_of(bits_of(kIntegerShift) | field) - (kIntegerShift + 1023);
    f = real_of((offset & ((i64(1) << 52) - 1)) + kStart) - 1;
  }
};

// s is within 4 u, which the product passes on with 1.03 times its size. The rest add under 5 u,
// and an unfused e ln 2 another 2.001 u.
constexpr double kRoughLogError = 1.001 * kRoughAtanh.error + 12 * kUnit;
constexpr double kFineLogError = 1.001 * kFineAtanh.error + 8 * kPairError;

template <class Real>
SB_INLINE Real twice_atanh(Real s) {
  return s * kRoughAtanh(s * s);
}

template <class Real>
SB_INLINE Pair<Real> twice_atanh(Pair<Real> s) {
  return s * kFineAtanh(normal(s * s));
}

SB_INLINE Wide twice_atanh(Wide s) {
  return (s * sum_series(s * s, {-1, 2, 1, 2, 0})).times_two_to(1);
}

template <class Real>
SB_INLINE Real rough_log1p(Real f) {
  return twice_atanh(f * reciprocal(2 + f));
}

template <class Real>
SB_INLINE Pair<Real> fine_log1p(Pair<Real> f) {
  return twice_atanh(f / ordered_sum(splat<Real>(2), f));
}

// e ln 2 + rest
template <class Real>
SB_INLINE Pair<Real> add_binades(Real e, Pair<Real> rest) {
  const Pair<Real> whole = e * pair_of<Real>(kLn2), sum = ordered_sum(whole.value, rest);
  return {sum.value, sum.error + whole.error};
}

template <class Real>
SB_INLINE auto is_positive_normal(Real x) {
  return (x >= 0x1p-1022) & (x < infinity());
}

// For any x; f is NaN unless x is positive and finite.
template <class Real>
SB_INLINE Binade<Real> checked_binade(Real x) {
  const auto subnormal = x < 0x1p-1022;
  Binade<Real> binade(subnormal ? x * 0x1p64 : x);
  binade.e = subnormal ? binade.e - 64 : binade.e;
  binade.f = nan_unless((x > 0) & (x < infinity()), binade.f);
  return binade;
}

// s is within 8 w, and 52 terms add under 2^8.1 w, so each logarithm is within 2^-245.
struct WideLogarithm {
  int e;
  Wide rest;

  SB_INLINE Wide ln() const { return wide_ln2() * wide_of(e) + rest; }
};

// Needs x > 0.
SB_COLD WideLogarithm wide_logarithm(Wide x) {
  constexpr u64 kRootOfHalf = 0xb504f333ULL << 32;
  const int e = x.exponent - (x.word[0] < kRootOfHalf);
  const Wide m = x.times_two_to(-e);
  return {e, twice_atanh((m - wide_of(1)) / (m + wide_of(1)))};
}

}  // namespace sb
