// A number with its derivative, for formulas that are differentiated step by step.
#pragma once

#include "arith/config.h"

namespace sb {

struct Sloped {
  double value, slope = 0;

  SB_INLINE Sloped operator+(double y) const { return {value + y, slope}; }
  SB_INLINE Sloped operator*(double y) const { return {value * y, slope * y}; }
  SB_INLINE Sloped operator+(Sloped y) const { return {value + y.value, slope + y.slope}; }
  SB_INLINE Sloped operator-(Sloped y) const { return {value - y.value, slope - y.slope}; }
  SB_INLINE Sloped operator*(Sloped y) const {
    return {value * y.value, slope * y.value + value * y.slope};
  }
  SB_INLINE Sloped operator/(Sloped y) const {
    const double quotient = value / y.value;
    return {quotient, (slope - quotient * y.slope) / y.value};
  }
};

}  // namespace sb
