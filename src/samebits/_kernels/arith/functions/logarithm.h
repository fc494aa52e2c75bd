// log, log2 and log1p, all from x = 2^e (1 + f) with 1 + f in about [sqrt(1/2), sqrt(2)).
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

// s is within 4 u, which the product passes on with 1.03 times its size. The rest add under 5 u.
constexpr double kRoughLogError = 1.001 * kRoughAtanh.error + 10 * kUnit;
constexpr double kFineLogError = 1.001 * kFineAtanh.error + 8 * kPairError;

template <class Real>
SB_INLINE Real rough_log1p(Real f) {
  const Real s = f * reciprocal(2 + f);
  return s * kRoughAtanh(s * s);
}

template <class Real>
SB_INLINE Pair<Real> fine_log1p(Pair<Real> f) {
  const Pair<Real> s = f / ordered_sum(splat<Real>(2), f);
  return s * kFineAtanh(normal(s * s));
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
  const Wide m = x.times_two_to(-e), s = (m - wide_of(1)) / (m + wide_of(1));
  return {e, (s * sum_series(s * s, {-1, 2, 1, 2, 0})).times_two_to(1)};
}

struct Log {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughLogError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(x);
    return nan_unless(is_positive_normal(x), mul_add(binade.e, kLn2.value, rough_log1p(binade.f)));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Binade<Real> binade = checked_binade(x);
    return fine_result(add_binades(binade.e, fine_log1p<Real>({binade.f, Real{}})), kFineLogError);
  }

  static SB_INLINE Special special(double x) {
    return {!(x > 0 && x < infinity()), x == 0 ? -infinity() : x < 0 ? not_a_number() : x};
  }
  static SB_INLINE Wide wide(const Wide& x) { return wide_logarithm(x).ln(); }
};

// At a power of two f = 0, so every stage gives e exactly.
struct Log2 {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughLogError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(x);
    return nan_unless(is_positive_normal(x),
                      mul_add(rough_log1p(binade.f), kLog2E.value, binade.e));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Binade<Real> binade = checked_binade(x);
    const Pair<Real> rest = fine_log1p<Real>({binade.f, Real{}}) * pair_of<Real>(kLog2E);
    return fine_result(ordered_sum(binade.e, rest), kFineLogError);
  }

  static SB_INLINE Special special(double x) { return Log::special(x); }
  static SB_INLINE Wide wide(const Wide& x) {
    const WideLogarithm log = wide_logarithm(x);
    return wide_of(log.e) + log.rest / wide_ln2();
  }
};

struct Log1p {
  static constexpr bool kScales = false;
  // Where e is not zero the result exceeds 0.34, so the rounding of 1 + x adds under 3 u.
  static constexpr double kRoughError = kRoughLogError + 3 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Binade<Real> binade(1 + x);
    const Real log = mul_add(binade.e, kLn2.value, rough_log1p(binade.e == 0 ? x : binade.f));
    return nan_unless(is_positive_normal(1 + x), with_sign_of(log, x));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Pair<Real> sum = two_sum(splat<Real>(1), x);
    const Binade<Real> binade(sum.value);
    // f takes back what the sum lost. It is zero or else the larger of the two.
    const Pair<Real> f = ordered_sum(nan_unless(is_positive_normal(sum.value), binade.f),
                                     sum.error * two_to(-at_most(binade.e, 1000)));
    return fine_result(argument_if_tiny(x, add_binades(binade.e, fine_log1p(f))), kFineLogError);
  }

  static SB_INLINE Special special(double x) {
    return x == 0 ? Special{true, x} : Log::special(1 + x);
  }
  // 1 + x is exact up to 2^255, and beyond that its rounding does not show.
  static SB_INLINE Wide wide(const Wide& x) {
    return is_tiny(x) ? nudged(x, true) : wide_logarithm(wide_of(1) + x).ln();
  }
};

}  // namespace sb
