// What asin and acos share: the angle asin t = t P(t^2), for a t of at most 1/2.
// Up to |x| = 1/2, t = |x|. Beyond, t^2 = (1 - |x|) / 2 exactly, and acos |x| = 2 asin t.
// Past 1 that root is NaN.
#pragma once

#include "arith/functions/arctangent.h"
#include "arith/functions/roots.h"

namespace sb {

// t is within 4 u, and its square and the product add under 2 u.
constexpr double kRoughArcError = kRoughAsin.error + 6 * kUnit;
constexpr double kFineArcError = kFineAsin.error + 2 * kPairError;

template <class Real>
SB_INLINE auto is_outer(Real x) {
  return magnitude(x) > 0.5;
}

template <class Real>
SB_INLINE Real rough_arc(Real x) {
  const Real a = magnitude(x), rest = mul_add(a, -0.5, 0.5), root = rough_root(rest);
  return (is_outer(x) ? root : a) * kRoughAsin(is_outer(x) ? rest : a * a);
}

template <class Real>
SB_INLINE Pair<Real> fine_arc(Real x) {
  const Pair<Real> a = {magnitude(x), Real{}}, rest = {mul_add(a.value, -0.5, 0.5), Real{}};
  return either(is_outer(x), fine_root(rest), a) *
         kFineAsin(either(is_outer(x), rest, exact_product(x, x)));
}

// sqrt(1 - x^2), within 11 w.
SB_INLINE Wide other_leg(const Wide& x) { return wide_root((wide_of(1) - x) * (wide_of(1) + x)); }

}  // namespace sb
