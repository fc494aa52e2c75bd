// The tangent.
#pragma once

#include "arith/functions/trigonometric.h"

namespace sb {

// With r = x - n pi, |r| < 0.786 and C = r / tan r, it is r / C for an integer n, and -C / r for an
// integer and a half. That passes on under 1.6 times the error of r. The reduction, its limits and
// its errors are those of the sine.
struct Tan {
  using Sine = Sinusoid<false>;
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughCotangent.error + 1.6 * 0x1p-47 + 6 * kUnit;
  static constexpr double kFineError = kFineCotangent.error + 1.6 * 0x1p-84 + 4 * kPairError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Quarters<Real> turns(x);
    const Real r = mul_add(turns.n, -kPi.error, turns.first), c = kRoughCotangent(r * r);
    const auto odd = turns.is_odd();
    return nan_unless(turns.reaches(x, r, Sine::kRoughLeast),
                      (odd ? -c : r) * reciprocal(odd ? r : c));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Quarters<Real> turns(x);
    Pair<Real> r = turns.first + turns.n * pair_of<Real>({-kPi.error, -kPiThirdPart});
    r.value = nan_unless(turns.reaches(x, r.value, Sine::kFineLeast), r.value);
    return fine_result(argument_if_tiny(x, tangent_of(normal(r), turns.is_odd())), kFineError);
  }

  // Gives up only on NaN. Needs an x that is not infinite.
  static SB_INLINE Fine<double> fine_for_any(double x) {
    if (!(magnitude(x) > Sine::kLimit)) {
      const Fine<double> usual = fine(x);
      if (x != x || is_finite(usual.pair.value)) return usual;
    }
    // The sine's reduction of 2 x is 2 r, with its sign turned if 2 n is odd.
    const HalfTurns twice =
        reduce_exactly(wide_of(decode(kFloat64, u64(bits_of(x)))).times_two_to(1), false);
    const Pair<double> r = scaled(radians(twice.high), twice.odd ? -0.5 : 0.5);
    return fine_result(tangent_of(r, twice.odd), kFineError);
  }

  static SB_INLINE Special special(double x) { return Sine::special(x); }
  static SB_INLINE Wide wide(const Wide& x) {
    return is_tiny(x) ? nudged(x, x.negative) : wide_sinusoid(x, false) / wide_sinusoid(x, true);
  }

 private:
  template <class Real>
  struct Quarters {
    Real shifted, n, first;

    // Unless n = 0, `first` is a multiple of 2^-53 below 1, even with the product rounded.
    SB_INLINE explicit Quarters(Real x) {
      shifted = mul_add(x, kInversePi, kIntegerShift / 2), n = shifted - kIntegerShift / 2;
      first = cancelling_mul_add(n, -kPi.value, x);
    }

    SB_INLINE auto is_odd() const { return (bits_of(shifted) & 1) != 0; }
    SB_INLINE auto reaches(Real x, Real r, double least) const {
      const auto clear_of_zero = magnitude(r) >= magnitude(n) * least;
      return (magnitude(x) <= Sine::kLimit) & clear_of_zero;
    }
  };

  template <class Real, class Condition>
  static SB_INLINE Pair<Real> tangent_of(Pair<Real> r, Condition odd) {
    const Pair<Real> c = kFineCotangent(normal(r * r));
    return either(odd, Pair<Real>{-c.value, -c.error}, r) / either(odd, r, c);
  }
};

}  // namespace sb
