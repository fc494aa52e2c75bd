// The modified Bessel functions of orders 0 and 1 (DLMF 10.40.1).
#pragma once

#include "arith/special/exp_log.h"
#include "arith/special/pieces.h"

namespace sb::special {

constexpr double kBesselEnd = 30;  // of the tables

// e^-x I(x). Needs a finite x >= 0.
template <int Order>
inline Twofold scaled_bessel(double x) {
  if (x < kBesselEnd) return Order == 0 ? kBessel0({x}) : kBessel1({x}) * x;
  const double w = 1 / x, rest = w * polynomial(Order == 0 ? kBessel0Series : kBessel1Series, w);
  return kInverseRootOfTwoPi * ordered(1, rest) / root_of({x});
}

template <int Order, bool Scaled>
inline double bessel(double x) {
  const double size = magnitude(x), sign = Order == 1 && has_sign(x) ? -1 : 1;
  if (!is_finite(x)) return Scaled ? sign / size : undefined();  // as in SciPy, NumPy and PyTorch
  const Twofold factor = scaled_bessel<Order>(size);
  return sign * (Scaled ? factor.hi : exp_times({size}, factor));
}

inline double i0(double x) { return bessel<0, false>(x); }
inline double i0e(double x) { return bessel<0, true>(x); }
inline double i1(double x) { return bessel<1, false>(x); }
inline double i1e(double x) { return bessel<1, true>(x); }

// e^-|x| (I1(|x|) - I0(x)), from which the slopes of i0e and i1e follow without cancellation.
inline double bessel_gap(double x) {
  x = magnitude(x);
  if (x < kBesselEnd) return (scaled_bessel<1>(x) - scaled_bessel<0>(x)).hi;
  const double w = 1 / x, gap = polynomial(kBessel1Series, w) - polynomial(kBessel0Series, w);
  return (kInverseRootOfTwoPi * gap).hi / root(x) / x;
}

}  // namespace sb::special
