// The gamma function, its logarithm and two derivatives of that (DLMF 5.5 and 5.11).
#pragma once

#include "arith/special/exp_log.h"
#include "arith/special/pieces.h"

namespace sb::special {

// The tables end here, and eight terms of the asymptotic series are within 2^-67.
constexpr double kStirlingStart = 16;

// ln gamma(x) - (x - 1/2) ln x + x - ln(2 pi) / 2. Needs x >= kStirlingStart.
inline double stirling_rest(double x) {
  const double w = 1 / x;
  return w * polynomial(kStirlingSeries, w * w);
}

// ln x - digamma(x), for the same x.
inline double digamma_rest(double x) {
  const double w = 1 / x;
  return w * (0.5 + w * polynomial(kDigammaSeries, w * w));
}

// ln gamma(1 + x), which keeps its digits at both zeros. Needs -1/2 <= x < kStirlingStart - 1.
inline Twofold log_factorial(Twofold x) { return x * (x - 1) * kLogGamma(x + 1); }

// Needs 0 < x < 2^1000.
SB_COLD Twofold log_gamma(Twofold x) {
  if (x.hi < 0.5) return log_factorial(x) - log_of(x);
  if (x.hi < kStirlingStart) return (x - 1) * (x - 2) * kLogGamma(x);
  return (x - 0.5) * log_of(x) + ((scaled(kLogOfTwoPi, 0.5) - x) + stirling_rest(x.hi));
}

// sin(pi r) / pi. Needs |r| <= 1/2.
inline Twofold sine_over_pi(Twofold r) { return r * kSinc(size_of(r)); }

// ln |gamma(x)|. Needs x < 2^1000, and no pole.
inline Twofold log_size_of_gamma(double x) {
  if (x > 0) return log_gamma({x});
  if (x >= -0.5) return log_factorial({x}) - log_of(-x);
  const Twofold sine = sine_over_pi({magnitude(x - nearest_integer(x))});
  return -(log_of(sine * -x) + log_gamma({-x}));
}

inline double gammaln(double x) {
  if (!is_finite(x)) return x;
  if (x <= 0 && is_integer(x)) return infinite();
  if (x >= 0x1p1000) return ((log_of(x) - 1) * (x * 0x1p-64)).hi * 0x1p64;
  return log_size_of_gamma(x).hi + 0.0;
}

// As in C, PyTorch and JAX, which part from SciPy at -infinity.
inline double lgamma(double x) { return x == -infinite() ? infinite() : gammaln(x); }

inline double gamma(double x) {
  if (x == 0) return 1 / x;
  if (!(x < 172)) return x * infinite();
  if (x > 0) return exp_times(log_gamma({x}), {1});
  const double n = nearest_integer(x);
  if (n == x) return undefined();
  return exp_times(log_size_of_gamma(x), {is_odd(n) == (x < n) ? 1.0 : -1.0});
}

// Needs a finite x >= 1/2.
SB_COLD Twofold digamma_of(Twofold x) {
  if (x.hi < kStirlingStart) return (x - kDigammaRoot) * kDigamma(x);
  return log_of(x) - digamma_rest(x.hi);
}

inline double digamma(double x) {
  if (magnitude(x) < 0x1p-70) return -1 / x;
  if (!(x < infinite())) return x;
  if (x >= 0.5) return digamma_of({x}).hi;
  if (x >= -0.5) return (digamma_of(sum_of(1, x)) - 1 / Twofold{x}).hi;
  if (is_integer(x)) return undefined();
  const double r = x - nearest_integer(x);
  const Twofold cosine = sine_over_pi(sum_of(0.5, -magnitude(r))) * kHalfPi;
  return (digamma_of(sum_of(1, -x)) - cosine / sine_over_pi({r}) * 2).hi;
}

// x trigamma(x) - 1, for w = 1 / x. Needs x >= kStirlingStart.
inline double trigamma_rest(double w) { return w * (0.5 + w * polynomial(kTrigammaSeries, w * w)); }

// Above this, x^2 and its rounding error are far from underflow.
constexpr double kTrigammaStart = 0x1p-400;

// Needs a finite x > kTrigammaStart.
inline double trigamma(double x) {
  if (x < kStirlingStart) return (kTrigamma({x}) / product_of(x, x)).hi;
  const double w = 1 / x;
  return fused(w, fused(-w, x, 1.0) + trigamma_rest(w), w);
}

}  // namespace sb::special
