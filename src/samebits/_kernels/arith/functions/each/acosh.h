// The inverse hyperbolic cosine.
#pragma once

#include "arith/functions/inverse_hyperbolic.h"

namespace sb {

// With root = sqrt(x^2 - 1), w = x + root and s = root / (x + 1).
struct Acosh {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = kRoughAreaError;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    const Real root = rough_root((x - 1) * (x + 1));
    return nan_unless(x >= 1, rough_area(x + root, root, x + 1));
  }

  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    x = nan_unless(x >= 1, x);
    // Where the difference cancels it is exact, and zero or larger than the square's error part.
    const Pair<Real> square = exact_product(x, x),
                     less = ordered_sum(square.value, splat<Real>(-1));
    const Pair<Real> root = fine_root(ordered_sum(less.value, less.error + square.error));
    return fine_result(fine_area(x, root, root, ordered_sum(x, splat<Real>(1))), kFineAreaError);
  }

  static SB_INLINE Special special(double x) {
    return {!(x >= 1 && x < infinity()), x < 1 ? not_a_number() : x};
  }
  static SB_INLINE Wide wide(const Wide& x) {
    const Wide less = x - wide_of(1);
    return wide_area(less + wide_root(less * (x + wide_of(1))));
  }
};

}  // namespace sb
