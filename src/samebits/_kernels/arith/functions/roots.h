// Square roots for each stage.
#pragma once

#include "arith/functions/steps.h"
#include "arith/functions/wide.h"

namespace sb {

// Within 4 u for an x that is zero or at least 2^-945. It is NaN below -2^-945.
template <class Real>
SB_INLINE Real rough_root(Real x) {
#ifdef __CUDACC__
  return x * reciprocal_root(x + 0x1p-1000);
#else
  return root(x);
#endif
}

// One Newton step, for the same x. With an error part of k u in x, the remainder is under (8 + k) u
// and its factor within (6 + k / 4) u, so the result is within (32 + 5 k + k^2 / 8) u^2.
// Its own error part is under (4 + k / 2) u.
template <class Real>
SB_INLINE Pair<Real> fine_root(Pair<Real> x) {
  const Real r = reciprocal_root(x.value + 0x1p-1000), s = x.value * r;
  const Real remainder = cancelling_mul_add(-s, s, x.value) + x.error;  // Sterbenz
  return {s, remainder * (0.5 * r)};
}

// Three Newton steps end within 8 w. Needs x > 0.
SB_COLD Wide wide_reciprocal_root(Wide x) {
  const int half = x.exponent / 2;
  const Wide unit = x.times_two_to(-2 * half);
  Wide r = wide_of(1 / root(unit.roughly()));
  SB_NO_UNROLL
  for (int i = 0; i < 3; ++i) r = ((wide_of(3) - unit * r * r) * r).times_two_to(-1);
  return r.times_two_to(-half);
}

// Within 9 w.
SB_INLINE Wide wide_root(const Wide& x) { return x.is_zero() ? x : x * wide_reciprocal_root(x); }

// The nearest number of 64 bits. If a root can be a tie, this is the tie.
SB_INLINE Wide shortened(const Wide& x) {
  const Wide raised = x + Wide{{u64(1) << 63}, x.exponent - 64, x.negative};
  return {{raised.word[0]}, raised.exponent, raised.negative};
}

}  // namespace sb
