// The cube root, which can be an exact tie of a narrower type.
#pragma once

#include "arith/functions/logarithm.h"
#include "arith/functions/roots.h"

namespace sb {

// |x| = 2^(3 q) m with m in [0.35, 2.83], and the root is 2^q m v with v = m^(-2/3).
struct Cbrt {
  static constexpr bool kScales = false;
  // A guess r at m^(-1/3) leaves d = 1 - m r^3, and v = r^2 (1 + 2 d / 3 + 5 d^2 / 9 + ...). The
  // other terms add under d^3 / 2, and the roundings under 6 u.
  static constexpr double kMiss = 3.001 * kRoughInverseCbrt.error;
  static constexpr double kRoughError = kMiss * kMiss * kMiss / 2 + 6 * kUnit;
  // Newton's step leaves the square of that error, and its slope is off by as much as the root.
  static constexpr double kFineError = 2 * kRoughError * kRoughError + 8 * kUnit * kRoughError;
  static_assert(kRoughError < 0x1p-45, "the step must be a pair's error part");

  // Binade takes a zero or subnormal x for one near 2^-1023, and an infinity for 2^1024. The narrow
  // types round their roots alike.
  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Reduced<Real> z{Binade<Real>(x)};
    return nan_unless(x == x, z.m * z.v * with_sign_of(z.power, x));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Reduced<Real> z(checked_binade(magnitude(x)));
    const Real y = z.m * z.v;
    const Pair<Real> square = exact_product(y, y);
    const Real gap = mul_add(-y, square.error, cancelling_mul_add(-y, square.value, z.m));
    const Pair<Real> root = scaled<Real>({y, gap * (z.v * (1.0 / 3))}, with_sign_of(z.power, x));
    return fine_result(either(x == 0, Pair<Real>{x, Real{}}, root), kFineError);
  }

  static SB_INLINE Special special(double x) { return {!is_finite(x) || x == 0, x}; }

  // Three Newton steps end within 16 w. That always decides: for a tie t, 1 - t^3 / x is zero or
  // above 2^-163.
  static SB_INLINE Wide wide(const Wide& x) {
    const int third = x.exponent / 3;
    const Wide m = x.times_two_to(-3 * third);
    Wide y = wide_of(rough(m.roughly()));
    SB_NO_UNROLL
    for (int i = 0; i < 3; ++i) y = y + (m - y * y * y) / (y * y * wide_of(3));
    const Wide tie = shortened(y);
    return ((tie * tie * tie - m).is_zero() ? tie : y).times_two_to(third);
  }

 private:
  template <class Real>
  struct Reduced {
    Real power, m, v;

    SB_INLINE explicit Reduced(Binade<Real> binade) {
      const Real q = mul_add(binade.e, 1.0 / 3, kIntegerShift) - kIntegerShift;
      const Real rest = mul_add(q, -3.0, binade.e);  // -1, 0 or 1
      const Real usual = rest > 0 ? splat<Real>(1 / kCubeRootOfTwo) : splat<Real>(1);
      const Real r = kRoughInverseCbrt(binade.f) * (rest < 0 ? splat<Real>(kCubeRootOfTwo) : usual);
      power = two_to(q), m = (1 + binade.f) * two_to(rest);
      const Real square = r * r, d = mul_add(-m * r, square, 1.0);
      v = mul_add(square * d, mul_add(d, 5.0 / 9, 2.0 / 3), square);
    }
  };
};

}  // namespace sb
