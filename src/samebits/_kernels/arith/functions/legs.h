// What hypot and atan2 share: the sizes of two operands, in order and in a safe range.
#pragma once

#include "arith/functions/steps.h"

namespace sb {

// A NaN ends up in one of the two.
template <class Real>
struct Legs {
  Real low, high;

  SB_INLINE Legs(Real x, Real y) {
    const auto swaps = magnitude(y) > magnitude(x);
    low = swaps ? magnitude(x) : magnitude(y), high = swaps ? magnitude(y) : magnitude(x);
  }

  // Divides both by a power of two, whose exponent it returns, so that a finite `high` is zero or
  // from 2^-424 to 2^424. That is exact unless `low` is under 2^-822 of `high`.
  SB_INLINE Real moderate() {
    const Real usual = high > 0x1p400 ? splat<Real>(600) : Real{};
    const Real exponent = high < 0x1p-400 ? splat<Real>(-650) : usual, power = two_to(-exponent);
    low *= power, high *= power;
    return exponent;
  }
};

}  // namespace sb
