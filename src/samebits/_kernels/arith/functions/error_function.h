// erf and erfc, from polynomials for erf(x) / x and for erfcx(x) = e^(x^2) erfc(x).
#pragma once

#include "arith/functions/erf_pieces.h"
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
  // x^2 < 128 is off by 64 u absolutely. The polynomial's argument stands for an x that is off by
  // 4 u (x + 4), and ln erfcx has a slope under min(1.13, 1 / x), which makes 23 u.
  static constexpr double kRoughError = kRoughErfcx.error + Exp::kRoughError + 90 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real size = at_most(magnitude(x), kRoughErfcLimit);
    const Real tail = RoughExponential<Real>(-size * size).exp() *
                      kRoughErfcx(reciprocal(size + kRoughErfcxPole) - kRoughErfcxCentre);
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
