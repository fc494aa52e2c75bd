// The last stage of erf and erfc.
#pragma once

#include "arith/functions/exponential.h"

namespace sb {

// e^(x^2) erfc(x) sqrt(pi) = 1 / (x + (1/2) / (x + (2/2) / (x + ...))), Laplace's fraction.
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

}  // namespace sb
