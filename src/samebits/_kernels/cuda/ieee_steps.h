// The steps of a traced formula that IEEE 754 defines, each rounded to Real.
#pragma once

#include "arith/ieee.h"

namespace sb {

template <class Real, class Bits>
struct IeeeSteps {
  static SB_INLINE Real constant(Bits bits) { return bit_cast<Real>(bits); }
  static SB_INLINE Real add(Real a, Real b) { return apply(kAdd, a, b, Real{}); }
  static SB_INLINE Real subtract(Real a, Real b) { return apply(kSubtract, a, b, Real{}); }
  static SB_INLINE Real multiply(Real a, Real b) { return apply(kMultiply, a, b, Real{}); }
  static SB_INLINE Real divide(Real a, Real b) { return apply(kDivide, a, b, Real{}); }
  static SB_INLINE Real fma(Real a, Real b, Real c) { return apply(kFma, a, b, c); }
  static SB_INLINE Real sqrt(Real x) { return apply(kSqrt, x, Real{}, Real{}); }
  static SB_INLINE Real abs(Real x) { return magnitude(x); }

  // A NaN counts as positive, because devices disagree on its sign.
  static SB_INLINE Real copysign(Real x, Real y) {
    constexpr Bits kSign = ~(~Bits{} >> 1);
    return constant((bit_cast<Bits>(x) & ~kSign) | (y == y ? bit_cast<Bits>(y) & kSign : 0));
  }

  // The condition is a boolean operand, or comparisons joined by &, |, ^ and !.
  template <class Condition>
  static SB_INLINE Real where(Condition chosen, Real a, Real b) {
    return chosen != 0 ? a : b;
  }
};

}  // namespace sb
