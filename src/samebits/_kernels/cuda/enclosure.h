// A sum that is taken twice, rounding down and rounding up, in two operations a term. The ends
// meet while every addition is exact, which settles ties.
//
// Needs at most 2^40 terms, each a float32 or the product of two. Then nothing here overflows or
// underflows, and an end is an infinity or NaN exactly when the exact sum is.
#pragma once

#include "arith/settle.h"

namespace sb {

// Invariant: lower <= exact <= upper. An upper end that starts as +0 is never -0.
struct Enclosure {
  double lower, upper;

  SB_INLINE void add_product(double a, double b) {
    lower = __fma_rd(a, b, lower), upper = __fma_ru(a, b, upper);
  }

  SB_INLINE void merge(const Enclosure& other) {
    lower = __dadd_rd(lower, other.lower), upper = __dadd_ru(upper, other.upper);
  }

  // Needs a positive factor.
  SB_INLINE Enclosure times(const Enclosure& factor) const {
    return {__fma_rd(lower, lower < 0 ? factor.upper : factor.lower, 0),
            __fma_ru(upper, upper < 0 ? factor.lower : factor.upper, 0)};
  }

  // Needs the inverse of n. An exact quotient of up to 33 bits stays exact, as it may be a tie.
  SB_INLINE Enclosure over(double n, const Enclosure& inverse) const {
    const Enclosure around = times(inverse);
    const double guess = real_of(bits_of(upper < 0 ? around.lower : around.upper) & -(1 << 20));
    return lower == upper && fused(guess, n, -upper) == 0 ? Enclosure{guess, guess} : around;
  }

  // For a narrow type. Adding zero mends the -0 that rounding down makes of an exact zero.
  SB_INLINE Rounded<float> settle(int type) const {
    const auto nearest = [&](double end) {
      return type == kFloat32 ? float(end) : float(to_double(type, round_double(type, end)));
    };
    const float least = nearest(lower + 0.0), most = nearest(upper);
    return {most, bit_cast<u32>(least) == bit_cast<u32>(most) || upper != upper};
  }
};

// n (sum of squares) - sum^2, which is n^2 times the variance, or NaN if a term is not finite.
SB_INLINE Enclosure spread(const Enclosure& sum, const Enclosure& squares, double n) {
  if (!is_finite(squares.upper)) return {real_of(-1), real_of(-1)};
  const double most = greater(-sum.lower, sum.upper);
  const double least = greater(greater(sum.lower, -sum.upper), 0.0);
  return {greater(__fma_rd(-most, most, __fma_rd(n, squares.lower, 0)), 0.0),
          __fma_ru(-least, least, __fma_ru(n, squares.upper, 0))};
}

}  // namespace sb
