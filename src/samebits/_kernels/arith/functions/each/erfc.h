// 1 - erf(x), from a table of it and from polynomials for erfcx(x) = e^(x^2) erfc(x).
#pragma once

#include "arith/functions/erf_pieces.h"
#include "arith/functions/erfc_nodes.h"
#include "arith/functions/error_function.h"

namespace sb {

// Past kRoughErfcLimit and kFineErfcx.limit, the result rounds to 0 or 2.
// For x < 0 it is 2 - erfc |x|, which passes on at most the error of erfc |x|.
struct Erfc {
  static constexpr bool kScales = true;
  // About the nearest node c, erfc(c + d) = value + slope d (M0 - d^2 M2 + d^4 M4 / 2 - ...), where
  // Mk is the integral of s^k e^(-2 c d s) from 0 to 1, and under 1.09 / (k + 1). As |d| <= 2^-8
  // and |slope d| < 0.09 erfc, that series' absolute error counts 0.09 times. The table and the
  // roundings outside the polynomials add under 4 u.
  static constexpr double kRoughError =
      0.1 * (kRoughMoment0.error + 0x1p-16 / 3 * kRoughMoment2.error +
             0x1p-32 / 10 * kRoughMoment4.error + 0x1p-48 / 42) +
      4 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    constexpr int kNodes = sizeof kErfcNodes / sizeof(Tangent);
    const Real size = at_most(magnitude(x), kRoughErfcLimit);
    const Real shifted = size + kIntegerShift * kErfcSpacing;
    const Real c = shifted - kIntegerShift * kErfcSpacing, d = size - c;  // exact (Sterbenz)
    const Real t = c * d, square = d * d;
    const auto field = bits_of(shifted) & 0x7ff;
    const auto node = field < kNodes ? field : decltype(field){};  // for NaN
    const Real value = look_up<Real>(node, [](i64 k) { return kErfcNodes[k].value; });
    const Real slope = look_up<Real>(node, [](i64 k) { return kErfcNodes[k].slope; });
    const Real later = mul_add(square, kRoughMoment4(t) / 2, -kRoughMoment2(t));
    const Real tail = mul_add(slope * d, mul_add(square, later, kRoughMoment0(t)), value);
    return x < 0 ? 2 - tail : tail;
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Real size = at_most(magnitude(x), kFineErfcx.limit);
    const FineExponential<Real> e(exact_product(-size, size));
    const Pair<Real> tail = e.exp() * kFineErfcx(size);
    const Pair<Real> rest = ordered_sum(splat<Real>(2), scaled(tail, -e.power_beside_one()));
    return fine_result(either(x < 0, rest, tail), e.kExpError + kFineErfcx.error + 2 * kPairError,
                       x < 0 ? Real{} : e.k);
  }

  static SB_INLINE Special special(double x) { return {x != x, x}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_error_function(x, true); }
};

}  // namespace sb
