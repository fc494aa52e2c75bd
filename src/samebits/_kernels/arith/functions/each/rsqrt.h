// 1 / sqrt(x), which can be an exact tie.
#pragma once

#include "arith/functions/roots.h"

namespace sb {

struct Rsqrt {
  static constexpr bool kScales = false;
  static constexpr double kRoughError = 3 * kUnit;

  template <class Real>
  static SB_INLINE Real rough(Real x) {
    return reciprocal_root(x);
  }

  // One Newton step. With |d| = |1 - x r^2| < 6.1 u it misses by 3 d^2 / 8 < 14 u^2, and the
  // roundings add under 16 u^2. Taking x r first keeps every product in range.
  template <class Real>
  static SB_INLINE Fine<Real> fine(Real x) {
    const Real r = rough(x);
#if SB_HAS_FMA
    const Pair<Real> half_way = exact_product(x, r);
#else
    const auto large = x > 0x1p900;  // too large to be split
    const Pair<Real> half_way = exact_product(large ? x * 0x1p-64 : x, large ? r * 0x1p64 : r);
#endif
    const Real d = mul_add(-half_way.error, r, cancelling_mul_add(-half_way.value, r, 1.0));
    return fine_result<Real>({r, 0.5 * r * d}, 0x1p-100);
  }

  static SB_INLINE Special special(double x) {
    return {!(x > 0 && x < infinity()), x == 0  ? with_sign_of(infinity(), x)
                                        : x > 0 ? 0
                                                : not_a_number()};
  }

  // This always decides: for a tie t, 1 - x t^2 is a multiple of 2^-172, and zero only at powers of
  // two, where every step is exact.
  static SB_INLINE Wide wide(const Wide& x) { return wide_reciprocal_root(x); }
};

}  // namespace sb
