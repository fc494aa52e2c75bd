// sin and cos, both as +-sin r = +-r S(r^2), where r = x - n pi and |r| < 1.571.
// n is an integer for sin, and an integer less a half for cos. The sine passes on at most r's
// error.
#pragma once

#include "arith/functions/constants.h"

namespace sb {

// r / pi in two parts. The first alone has over 170 good bits.
struct HalfTurns {
  Wide high, low;
  bool odd;  // the whole number nearest to |x| / pi, for the sine
};

// For any x above 2^-80, from just those bits of 1 / pi that matter (Payne and Hanek).
// x / pi mod 2 is off by under 2^-319 absolutely. The generator shows that no float64 or 64-bit
// integer comes within 2^-80 pi of a nonzero multiple of pi / 2, so the sum is within 2^-237.
SB_INLINE HalfTurns reduce_exactly(const Wide& x, bool cosine) {
  const int first = x.exponent + (kInversePiPadding - 65), shift = first % 64;
  const u64* table = kInversePiWords + first / 64;
  u64 t[6], carry = 0;  // one bit before the point
  SB_UNROLL
  for (int i = 5; i >= 0; --i) {
    const u128 sum = u128(shifted_in(table[i], table[i + 1], shift)) * x.word[0] + carry;
    t[i] = u64(sum), carry = u64(sum >> 64);
  }
  if (cosine) t[0] += u64(1) << 62;
  const bool negative = (t[0] >> 63 != 0) != (x.negative && !cosine);
  const bool odd = (t[0] + (u64(1) << 62)) >> 63 != 0;
  const u64 mirror = 0 - (t[0] >> 62 & 1);  // sin(pi t) = sin(pi (1 - t))
  SB_UNROLL
  for (int i = 0; i < 6; ++i) t[i] ^= mirror;
  return {normalised({{t[0] << 1 >> 1, t[1], t[2], t[3]}, 1, negative}),
          normalised({{t[4], t[5]}, -255, negative}), odd};
}

// pi t
SB_INLINE Pair<double> radians(const Wide& t) {
  const double unit = power_of_two(t.exponent - 53) * (t.negative ? -1 : 1);
  const Pair<double> digits = {double(i64(t.word[0] >> 11)),
                               double(i64(shifted_in(t.word[0], t.word[1], 53) >> 11)) * 0x1p-53};
  return normal(scaled(digits, unit) * pair_of<double>(kPi));
}

SB_COLD Pair<double> fine_angle(double x, bool cosine) {
  return radians(reduce_exactly(wide_of(decode(kFloat64, u64(bits_of(x)))), cosine).high);
}

// 31 terms, whose magnitudes add to under 2.3 times the result, add under 2^9 w.
SB_COLD Wide wide_sinusoid(Wide x, bool cosine) {
  const HalfTurns t = reduce_exactly(x, cosine);
  const Wide r = (t.high + t.low) * wide_pi();
  return r * sum_series(-(r * r), {1, 0, 0, 2, 4});
}

template <bool Cosine>
struct Sinusoid {
  static constexpr bool kScales = false;

  // Up to here n is near enough to x / pi. Beyond, fine_for_any takes over.
  static constexpr double kLimit = 0x1p40;

  // Two parts of pi leave an absolute error under |n| 2^-105, and three under |n| 2^-156, with the
  // products' roundings. The stages give up where r is below |n| times these.
  static constexpr double kRoughLeast = 0x1p-58, kFineLeast = 0x1p-72;
  static constexpr double kRoughError = kRoughSine.error + 0x1p-47 + 4 * kUnit;
  static constexpr double kFineError = kFineSine.error + 0x1p-84 + 3 * kPairError;

  template <class Real>
  struct Turns {
    Real n, sign;

    SB_INLINE explicit Turns(Real x) {
      const Real shifted = Cosine ? mul_add(x, kInversePi, 0.5) + kIntegerShift
                                  : mul_add(x, kInversePi, kIntegerShift);
      n = shifted - kIntegerShift - (Cosine ? 0.5 : 0);
      sign = last_bit_as_sign(shifted);
    }

    SB_INLINE auto reaches(Real x, Real r, double least) const {
      const auto clear_of_zero = magnitude(r) >= magnitude(n) * least;
      return (magnitude(x) <= kLimit) & clear_of_zero;
    }
  };

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Turns<Real> turns(x);
    const Real r = mul_add(turns.n, -kPi.error, cancelling_mul_add(turns.n, -kPi.value, x));
    return nan_unless(turns.reaches(x, r, kRoughLeast),
                      flipped_by(r * kRoughSine(r * r), turns.sign));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Turns<Real> turns(x);
    // Exact if |x| >= 1 or n = 0, being a multiple of 2^-52 below 2, even with the product rounded.
    // Otherwise |n| = 1/2, and the product is exact.
    const Real first = cancelling_mul_add(turns.n, -kPi.value, x);
    const Pair<Real> second = turns.n * pair_of<Real>({-kPi.error, -kPiThirdPart});
    Pair<Real> r = first + second;
    if constexpr (Cosine) {
      r.error += magnitude(x) < 1 ? x - mul_add(turns.n, kPi.value, first) : Real{};
    }
    r.value = nan_unless(turns.reaches(x, r.value, kFineLeast), r.value);
    const Pair<Real> sine = flipped_by(sine_of(normal(r)), turns.sign);
    return fine_result(Cosine ? sine : argument_if_tiny(x, sine), kFineError);
  }

  // Gives up only on NaN. Needs an x that is not infinite.
  static SB_INLINE Fine<double> fine_for_any(double x) {
    if (!(magnitude(x) > kLimit)) {
      const Fine<double> usual = fine(x);
      if (x != x || is_finite(usual.pair.value)) return usual;
    }
    return fine_result(sine_of(fine_angle(x, Cosine)), kFineError);
  }

  static SB_INLINE Special special(double x) {
    return {!is_finite(x) || (!Cosine && x == 0), x == 0 ? x : not_a_number()};
  }

  static SB_INLINE Wide wide(const Wide& x) {
    if (is_tiny(x)) return Cosine ? wide_of(1) : nudged(x, !x.negative);
    return wide_sinusoid(x, Cosine);
  }

 private:
  template <class Real>
  static SB_INLINE Pair<Real> sine_of(Pair<Real> r) {
    return r * kFineSine(normal(r * r));
  }
};

}  // namespace sb
