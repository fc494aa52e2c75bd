// The regularised incomplete gamma functions P and Q = 1 - P, and the slope of P in a.
//
// The smaller of the two comes from its own formula: a power series below x = max(a, 1), Legendre's
// continued fraction above, summed as a series (Gautschi, 1979), or saddle.h.
#pragma once

#include "arith/sloped.h"
#include "arith/special/saddle.h"

namespace sb::special {

constexpr int kMostSteps = 400;  // no series or fraction has been seen to take half as many

// A density that has fallen by so many factors of e is zero, even over the least x.
constexpr double kFarthestFall = 2048;

SB_INLINE bool is_negligible(double term, double sum) {
  return magnitude(term) <= 0x1p-56 * magnitude(sum);
}
SB_INLINE bool is_negligible(Sloped term, Sloped sum) {
  return is_negligible(term.value, sum.value) && is_negligible(term.slope, sum.slope);
}

// Kahan's sum, of terms that shrink.
template <class Number>
struct Series {
  Number sum, lost = {};

  // Whether to go on.
  SB_INLINE bool add(Number term) {
    const Number next = sum + term;
    lost = lost + ((sum - next) + term), sum = next;
    return !is_negligible(term, sum);
  }
  SB_INLINE Number total() const { return sum + lost; }
};

// P gamma(a + 1) e^x / x^a = 1 + x / (a + 1) + x^2 / ((a + 1) (a + 2)) + ...
template <class Number>
inline Number lower_series(Number a, double x) {
  Number term = {1};
  Series<Number> series = {term};
  SB_NO_UNROLL
  for (double n = 1; n < kMostSteps; ++n) {
    term = term * (Number{x} / (a + Number{n}));
    if (!series.add(term)) break;
  }
  return series.total();
}

// Q gamma(a) e^x (x - a + 1) / x^a
template <class Number>
inline Number upper_fraction(Number a, double x) {
  const Number gap = Number{x} - a, one = {1};
  Number term = one, ratio = {};
  Series<Number> series = {term};
  SB_NO_UNROLL
  for (double n = 1; n < kMostSteps; ++n) {
    const Number step = (Number{n} - a) / (gap + Number{2 * n + 1}) *
                        (Number{n} / (gap + Number{2 * n - 1})) * (one + ratio);
    ratio = step / (one - step);
    term = term * ratio;
    if (!series.add(term)) break;
  }
  return series.total();
}

// a (d - ln(1 + d)) for x = a (1 + d), or infinity where that is past all need.
inline Twofold gamma_fall(double a, double x) {
  const double ratio = x / a;
  if (ratio < 0x1p-200 || magnitude(x - a) * lesser(magnitude(ratio - 1), 1.0) > 4 * kFarthestFall)
    return {infinite()};
  return -log_excess(sum_of(x, -a) / a, Twofold{x} / a) * a;
}

// ln(x^a e^-x / gamma(a + 1)). Needs finite a, x > 0.
inline Twofold log_gamma_weight(double a, double x) {
  if (a < kStirlingStart - 1) return log_of(x) * a - log_factorial({a}) - x;
  if (a < kStirlingStart) return log_of(x) * a - log_gamma(sum_of(a, 1)) - x;
  const Twofold fall = gamma_fall(a, x);
  if (fall.hi > kFarthestFall) return -fall;
  return -(fall + scaled(log_of(a) + kLogOfTwoPi, 0.5) + stirling_rest(a));
}

inline bool is_near_gamma_saddle(double a, double x) {
  return a >= kSaddleStart && magnitude(x - a) <= kSaddleReach * a;
}

inline SaddleSums gamma_saddle(Twofold fall, double a, double x) {
  const double spread = 1 / root(a);
  return x < a ? saddle_sums(fall, spread, 0) : saddle_sums(fall, 0, spread);
}

// 1 - e^u (1 + rest), with all its digits although u and rest are small.
inline double complement_of(Twofold u, Twofold rest) {
  const Twofold growth = expm1_of(u);
  return greater(-(growth + (growth + 1) * rest).hi, 0.0);  // subnormal terms may overshoot
}

// Q for a, x < 1, from P = (x^a / gamma(a + 1)) (1 + a (-x / (a + 1) + x^2 / (2! (a + 2)) - ...)).
inline double upper_of_small(double a, double x) {
  double power = -x;
  Series<double> later = {0};
  SB_NO_UNROLL
  for (double n = 2; n < kMostSteps; ++n) {
    power *= -x / n;
    if (!later.add(power / (a + n))) break;
  }
  const Twofold sum = -x / sum_of(a, 1) + later.total();
  return complement_of(log_of(x) * a - log_factorial({a}), sum * a);
}

SB_COLD double incomplete_gamma(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == infinite()))) return undefined();
  if (a == 0 || x == infinite()) return upper ? 0 : 1;
  if (x == 0 || a == infinite()) return upper ? 1 : 0;
  if (upper && a < 1 && x < 1) return upper_of_small(a, x);
  const bool is_lower = x < greater(a, 1.0);
  double tail = 0;
  if (is_near_gamma_saddle(a, x)) {
    const Twofold fall = gamma_fall(a, x);
    if (fall.hi < kExponentLimit)
      tail = exp_times(-fall - stirling_rest(a), gamma_saddle(fall, a, x).tail);
  } else if (const Twofold weight = log_gamma_weight(a, x); weight.hi > -kExponentLimit) {
    tail = exp_times(weight, is_lower ? Twofold{lower_series(a, x)}
                                      : upper_fraction(a, x) / (sum_of(x, -a) + 1) * a);
  }
  return is_lower == upper ? 1 - tail : lesser(tail, 1.0);
}

inline double gammainc(double a, double x) { return incomplete_gamma(a, x, false); }
inline double gammaincc(double a, double x) { return incomplete_gamma(a, x, true); }

// The derivative of P in x.
inline double gamma_density(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == infinite()))) return undefined();
  if (x == 0) return a < 1 ? infinite() : a == 1 ? 1 : 0;
  if (a == 0 || a == infinite() || x == infinite()) return 0;
  const Twofold weight = log_gamma_weight(a, x);
  return weight.hi > -kFarthestFall ? exp_times(weight + (log_of(a) - log_of(x)), {1}) : 0;
}

// The derivative of P in a: each formula above, differentiated term by term.
inline double gammainc_slope(double a, double x) {
  if (x == 0 && a >= 0) return 0;
  if (!(a > 0 && x > 0) || (a == x && a == infinite())) return undefined();
  if (a == infinite() || x == infinite()) return -0.0;
  if (is_near_gamma_saddle(a, x)) {
    const Twofold fall = gamma_fall(a, x);
    if (!(fall.hi < kExponentLimit)) return -0.0;
    const SaddleSums sums = gamma_saddle(fall, a, x);
    const Twofold d = sum_of(x, -a) / a;
    const Twofold stretch = d.hi == 0 ? Twofold{1} : log1p_of(d) / d;
    const double w = 1 / a, of_stirling = w * w * polynomial(kDigammaSeries, w * w);
    const double rest = of_stirling * sums.tail.hi - 0.5 * w * sums.weighted;
    const Twofold size = stretch * kInverseRootOfTwoPi / root_of({a}) + (x < a ? -rest : rest);
    return -exp_times(-fall - stirling_rest(a), size);
  }
  const Twofold weight = log_gamma_weight(a, x);
  if (!(weight.hi > -kExponentLimit)) return -0.0;
  const Twofold growth = log_of(x) - digamma_of(sum_of(a, 1));  // of the weight
  if (x < greater(a + root(a) / 2, 1.0)) {  // nearer to a, the fraction's slope would cancel
    const Sloped sum = lower_series(Sloped{a, 1}, x);
    return exp_times(weight, growth * sum.value + sum.slope);
  }
  const Sloped sum = upper_fraction(Sloped{a, 1}, x);
  const Twofold gap = sum_of(x, -a) + 1;
  return -exp_times(weight, (((growth + 1 / gap) * a + 1) * sum.value + a * sum.slope) / gap);
}

}  // namespace sb::special
