// The two parts of a complex number, or of anything that each part has.
#pragma once

#include "arith/config.h"

namespace sb {

// A pair of numbers is aligned as one, so that it moves in one access.
template <class V>
struct alignas(sizeof(V) <= 8 ? 2 * sizeof(V) : alignof(V)) Complex {
  V re, im;

  SB_INLINE Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  SB_INLINE Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
};

}  // namespace sb
