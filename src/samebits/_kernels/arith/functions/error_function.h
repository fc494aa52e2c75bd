// erf and erfc, from polynomials for erf(x) / x and for erfcx(x) = e^(x^2) erfc(x), and from a
// table of erfc.
#pragma once

#include "arith/functions/erf_pieces.h"
#include "arith/functions/erfc_nodes.h"
#include "arith/functions/exponential.h"

namespace sb {

// erfcx(x) sqrt(pi) = 1 / (x + (1/2) / (x + (2/2) / (x + ...))), Laplace's continued fraction.
// Its convergents lie on alternate sides, `gap` / (below earlier_below) apart. For x >= 5 that
// takes under 220 steps of positive terms, so the result is within 2^10 w.
SB_INLINE Wide laplace_fraction(const Wide& x) {
  Wide above = wide_of(1), earlier_above = wide_of(0), below = x, earlier_below = above;
  Wide gap = above;
  SB_NO_UNROLL
  for (int n = 1; gap.exponent > above.exponent + earlier_below.exponent - 256; ++n) {
    const Wide step = wide_of(n).times_two_to(-1);
    const Wide next_above = above * x + earlier_above * step;
    const Wide next_below = below * x + earlier_below * step;
    earlier_above = above, above = next_above, earlier_below = below, below = next_below;
    gap = gap * step;
  }
  return above / below;
}

// erf(x), or erfc(x) if `complement`. Below 5 it comes from the series of e^(x^2) erf(x), of under
// 180 positive terms, and is within 2^-243; so erfc = 1 - erf > 2^-39.3 is within 2^-200.
// From 5 up, both are within 2^-239.
SB_COLD Wide wide_error_function(Wide x, bool complement) {
  const Wide size = x.with_sign(false).capped(6), square = size * size;
  const Wide weight = wide_exponential(-square).exp() * wide_inverse_root_pi();
  if (size.roughly() < 5) {
    const Wide series = sum_series(square.times_two_to(1), {1, 0, 1, 2, 0});
    const Wide erf = (weight * series * x).times_two_to(1);
    return complement ? wide_of(1) - erf : erf;
  }
  const Wide tail = weight * laplace_fraction(size);
  if (complement && !x.negative) return tail;
  return complement ? wide_of(2) - tail : (wide_of(1) - tail).with_sign(x.negative);
}

// Past kRoughErfLimit and kFineErf.limit, the result rounds to 1.
struct Erf {
  static constexpr bool kScales = true;
  // The polynomial's argument is off by 4 u absolutely, and its logarithm has a slope under 1/3.
  static constexpr double kRoughError = kRoughErf.error + 3 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    x = within(x, kRoughErfLimit);
    return x * kRoughErf(mul_add(x, x, -kRoughErfLimit * kRoughErfLimit / 2));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    x = within(x, kFineErf.limit);
    const auto tiny = magnitude(x) < kTinyArgument;  // the product could underflow
    return fine_result((tiny ? x * 0x1p200 : x) * kFineErf(magnitude(x)),
                       kFineErf.error + kPairError, tiny ? splat<Real>(-200) : Real{});
  }

  static SB_INLINE Special special(double x) { return {x != x || x == 0, x}; }
  static SB_INLINE Wide wide(const Wide& x) { return wide_error_function(x, false); }
};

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
    const Real later = fused(square, kRoughMoment4(t) / 2, -kRoughMoment2(t));
    const Real tail = fused(slope * d, fused(square, later, kRoughMoment0(t)), value);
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
