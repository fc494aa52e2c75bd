// The error function, from polynomials for erf(x) / x.
#pragma once

#include "arith/functions/erf_pieces.h"
#include "arith/functions/error_function.h"

namespace sb {

// Past kRoughErfLimit and kFineErf.limit, the result rounds to 1.
struct Erf {
  static constexpr bool kScales = true;
  // The polynomial's argument is off by 8 u absolutely, and its logarithm has a slope under 1/3.
  static constexpr double kRoughError = kRoughErf.error + 4 * kUnit;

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

}  // namespace sb
