// The scaled error function, and the normal distribution with its inverse (DLMF 7.12).
#pragma once

#include "arith/special/exp_log.h"
#include "arith/special/pieces.h"

namespace sb::special {

constexpr double kErfcxEnd = 31;  // of the table

// e^(x^2) erfc(x). Needs a finite x >= 0.
SB_COLD Twofold erfcx_of(Twofold x) {
  if (x.hi < kErfcxEnd) return kErfcx(x);
  const double w = 1 / (x.hi * x.hi);
  return kInverseRootOfPi * ordered(1, w * polynomial(kErfcxSeries, w)) / x;
}

// Needs -26 < x < 0.
inline Twofold reflected_erfcx(double x) {
  return scaled(exp_of(product_of(x, x)), 2) - erfcx_of({-x});
}

inline double erfcx(double x) {
  if (!(x < infinite())) return 1 / x;
  if (x >= 0) return erfcx_of({x}).hi;
  if (x < -27) return infinite();
  if (x < -7) return exp_times(product_of(x, x), {2});
  return reflected_erfcx(x).hi;
}

// 2 x erfcx(x) - 2 / sqrt(pi), without that cancellation.
inline double erfcx_slope(double x) {
  if (x < -7) return 2 * x * erfcx(x);
  if (!(x < kErfcxEnd)) {
    const double w = 1 / x / x;
    return (kInverseRootOfPi * (2 * polynomial(kErfcxSeries, w))).hi * w;
  }
  const Twofold value = x < 0 ? reflected_erfcx(x) : kErfcx({x});
  return 2 * (value * x - kInverseRootOfPi).hi;
}

// The smaller tail at x is e^exponent factor.
inline Twofold tail_exponent(double x) { return product_of(-0.5 * x, x); }
inline Twofold tail_factor(double x) { return scaled(erfcx_of(kRootOfHalf * magnitude(x)), 0.5); }

inline double ndtr(double x) {
  if (x != x) return x;
  if (x > 9 || x < -40) return x > 0 ? 1 : 0;
  if (x < 0) return exp_times(tail_exponent(x), tail_factor(x));
  return (-exp_of(tail_exponent(x)) * tail_factor(x) + 1).hi;
}

inline double log_ndtr(double x) {
  if (!(x > -0x1p40)) return -0.5 * x * x;
  if (x <= 0) return (tail_exponent(x) + log_of(tail_factor(x))).hi;
  if (x > 40) return -0.0;
  if (x > 9) return -exp_times(tail_exponent(x), tail_factor(x));
  return log1p_of(-exp_of(tail_exponent(x)) * tail_factor(x)).hi;
}

inline double ndtri(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -infinite() : p == 1 ? infinite() : undefined();
  if (p >= 0.25 && p <= 0.75) return (kCentralQuantile({magnitude(p - 0.5)}) * (p - 0.5)).hi;
  const double size = kTailQuantile(-log_of(lesser(p, 1 - p))).hi;
  return p < 0.5 ? -size : size;
}

}  // namespace sb::special
