// The zeta functions of Riemann and Hurwitz, and the polygamma functions (DLMF 25.4, 25.11, 5.15).
#pragma once

#include "arith/special/gamma.h"

namespace sb::special {

constexpr double kZetaIsOne = 60;  // to within 2^-60

// x^n, by squaring. Needs n >= 1.
inline Twofold integer_power(Twofold x, int n) {
  for (; n % 2 == 0; n /= 2) x = x * x;
  Twofold power = x;
  while ((n /= 2) != 0) {
    x = x * x;
    if (n % 2 != 0) power = power * x;
  }
  return power;
}

// e^exponent factor, which may be far out of range.
struct Unscaled {
  Twofold exponent, factor;
};

// w^s zeta(s, w) - w / (s - 1), by Euler and Maclaurin's sum. Needs w >= s + 8, for 2^-60.
inline Twofold maclaurin_rest(double s, double w) {
  const double inverse = 1 / w;
  double sum = 0;
  SB_UNROLL
  for (int j = 11; j > 0; --j) {
    const double growth = ((s + (2 * j - 1)) * inverse) * ((s + 2 * j) * inverse);
    sum = (sum + kMaclaurinSeries[j]) * growth;
  }
  return ordered(0.5, (sum + kMaclaurinSeries[0]) * (s / w));
}

// zeta(s, q), for 1 < s <= 2^64 and a finite q > 0. The terms are taken relative to the first.
// Term k is below e^(-k s / (s + 8)), so one of the two exits comes within 50 steps.
SB_COLD Unscaled hurwitz(double s, Twofold q) {
  const Twofold log_q = log_of(q), excess = sum_of(s, -1);
  if (q.hi >= s + 8) return {-log_q * excess, 1 / excess + maclaurin_rest(s, q.hi) / q};
  const bool is_small_integer = s <= 32 && is_integer(s);
  Twofold sum = {1};
  SB_NO_UNROLL
  for (int k = 1; k < 64; ++k) {
    const Twofold w = q + k;
    const Twofold term =
        is_small_integer ? integer_power(q / w, int(s)) : exp_of((log_q - log_of(w)) * s);
    if (w.hi >= s + 8) return {-log_q * s, sum + term * (w / excess + maclaurin_rest(s, w.hi))};
    sum = sum + term;
    if (term.hi * (s + 8) < 0x1p-62 * excess.hi) break;
  }
  return {-log_q * s, sum};
}

// e^log_weight zeta(s, q), for s > 1, a finite q that is no pole, and an integer s if q < 0.
// Then the terms on each side of zero are summed from there, and those past q are taken off.
inline double weighted_zeta(Twofold log_weight, double s, double q) {
  s = lesser(s, 0x1p64);  // which already takes every q but 1 out of range
  if (q > 0) {
    const Unscaled zeta = hurwitz(s, {q});
    return exp_times(zeta.exponent + log_weight, zeta.factor);
  }
  const double r = q - nearest_integer(q), sign = is_odd(s) ? -1 : 1;
  const Unscaled past = hurwitz(s, sum_of(1, -q));
  const double near = magnitude(r);
  if (near == 0.5 && sign < 0) return exp_times(past.exponent + log_weight, past.factor);
  // The two largest terms can cancel, so they go together.
  const Twofold far = sum_of(1, -near), top = -log_of(near) * s;
  const Twofold fall =
      (near > 0.25 ? log1p_of((2 * near - 1) / far) : log_of(near) - log_of(far)) * s;
  const Twofold pair = sign < 0 ? -expm1_of(fall) : exp_of(fall) + 1;
  const auto part = [&](const Unscaled& z) { return exp_of(z.exponent - top) * z.factor; };
  const Twofold others =
      part(hurwitz(s, sum_of(1, near))) + scaled(part(hurwitz(s, far + 1)), sign);
  return exp_times(top + log_weight,
                   scaled(pair + others, r > 0 ? 1 : sign) - scaled(part(past), sign));
}

inline double hurwitz_zeta(double s, double q) {
  if (s == 1) return infinite();
  if (s < 1 || q != q) return undefined();
  if (q <= 0 && is_integer(q)) return infinite();
  if (s != s || (q < 0 && !is_integer(s))) return undefined();
  return q == infinite() ? 0 : weighted_zeta({0}, s, q);
}

inline double polygamma(double n, double x) {
  if (n == 0) return digamma(x);
  if (n == 1 && x > kTrigammaStart && x < infinite()) return trigamma(x);
  if (!(n > 0 && n < 0x1p53 && is_integer(n)) || x != x) return undefined();
  const double sign = is_odd(n) ? 1 : -1;
  if (x <= 0 && is_integer(x)) return sign * infinite();
  if (x == infinite()) return sign * 0;
  return sign * weighted_zeta(n == 1 ? Twofold{0} : log_gamma({n + 1}), n + 1, x);
}

inline double zeta(double s) {
  if (s != s || s == -infinite()) return undefined();
  if (s >= kZetaIsOne) return 1;
  if (s == 1) return infinite();
  if (s > -0x1p-60) return (kZeta({s}) / sum_of(s, -1)).hi;
  const double n = nearest_integer(s / 2);
  if (n == s / 2) return 0;
  // zeta(s) = (2 pi)^s (sin(pi s / 2) / pi) gamma(1 - s) zeta(1 - s)
  const Twofold mirrored = sum_of(1, -s), sine = sine_over_pi({s / 2 - n});
  const Twofold factor = mirrored.hi < kZetaIsOne ? sine * kZeta(mirrored) / -s : sine;
  return exp_times(kLogOfTwoPi * s + log_gamma(mirrored), is_odd(n) ? -factor : factor);
}

}  // namespace sb::special
