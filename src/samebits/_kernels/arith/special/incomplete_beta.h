// The regularised incomplete beta function I(a, b, x), with y = 1 - x and lambda = a y - b x.
//
// The tail that does not hold the mean comes from DiDonato and Morris's continued fraction (1992),
// or from saddle.h. Where a parameter below 1 would make the fraction slow, a power series takes
// over.
#pragma once

#include "arith/special/incomplete_gamma.h"

namespace sb::special {

// A point of (0, 1), by its distances from both ends.
struct Split {
  Twofold x, y;

  SB_INLINE Split mirrored() const { return {y, x}; }
  inline Twofold log_x() const { return x.hi > 0.5 ? log1p_of(-y) : log_of(x); }
};

// stirling_rest(a + b) - stirling_rest(a), by divided differences, so with its digits at a small b.
inline double stirling_step(double a, double b) {
  const double from = 1 / a, to = 1 / (a + b);
  double value = 0, slope = 0;
  SB_UNROLL
  for (int i = 7; i >= 0; --i) {
    slope = slope * (to * to) + value;
    value = value * (from * from) + kStirlingSeries[i];
  }
  return -(b * from * to) * (value + to * (from + to) * slope);
}

// ln(gamma(a + b) / gamma(a)), within 2^-58 b. Needs b < kStirlingStart, and b < 1 if a is too.
SB_COLD Twofold log_rising(double a, double b) {
  Twofold z = {a}, log_steps = {0};
  if (a < kStirlingStart) {
    Twofold excess = {0};  // of the product of 1 + b / z over 1
    SB_NO_UNROLL
    for (z = z + 1; z.hi < kStirlingStart; z = z + 1) excess = excess + (excess + 1) * (b / z);
    log_steps =
        log1p_of(excess) + (b < a ? log1p_of(Twofold{b} / a) : log_of(sum_of(a, b)) - log_of(a));
  }
  // (z + b - 1/2) ln(1 + d) - b = z (ln(1 + d) - d) + (b - 1/2) ln(1 + d), for d = b / z.
  const Twofold d = b / z, excess = log_excess(d, d + 1);
  return log_of(z) * b + (z * excess + (excess + d) * sum_of(b, -0.5)) + stirling_step(z.hi, b) -
         log_steps;
}

// I, or 1 - I, for a < 1 and x max(b, 2) <= 1, where each term is at most half the one before:
// I = (x^a / (a B(a, b))) (1 + a ((1 - b) x / (a + 1) + (1 - b) (2 - b) x^2 / (2! (a + 2)) + ...)).
SB_COLD double beta_of_small(double a, double b, Twofold x, bool complement) {
  const Twofold first = sum_of(1, -b) * x;
  double power = first.hi;
  Series<double> later = {0};
  SB_NO_UNROLL
  for (double n = 2; n < kMostSteps; ++n) {
    power *= (n - b) * x.hi / n;
    if (!later.add(power / (a + n))) break;
  }
  const Twofold rest = (first / sum_of(a, 1) + later.total()) * a;
  const Twofold u = log_of(x) * a - log_factorial({a}) + log_rising(b, a);
  return lesser(complement ? complement_of(u, rest) : exp_times(u, rest + 1), 1.0);
}

// I a B(a, b) (lambda + 1) / (x^a y^b (a + 1)). Needs a >= 1 and lambda >= 0.
inline double beta_fraction(double a, double b, double x, double y, double lambda) {
  double term = 1, ratio = 0, below = (lambda + 1) * (a / (a + 1));
  Series<double> series = {term};
  SB_NO_UNROLL
  for (double n = 1; n < kMostSteps; ++n) {
    const double span = a + (2 * n - 1), lean = n * ((b - n) * x / span);
    const double above = (a + (n - 1)) / span * ((a + (n - 1)) * x + b * x) * lean;
    const double next = (n + lean) + (a + n) / (span + 2) * ((lambda + 1) + n * (1 + y));
    const double step = -(above / below / next) * (1 + ratio);
    ratio = step / (1 - step), below = next;
    term *= ratio;
    if (!series.add(term)) break;
  }
  return series.total();
}

// -a ln(x / mean) - b ln(y / (1 - mean)), or infinity where that is past all need.
// Needs lambda >= 0.
inline Twofold beta_fall(double a, double b, Split at, Twofold lambda) {
  const Twofold down = -lambda / a, up = lambda / b;
  const Twofold ratio = (Twofold{b} / a + 1) * at.x;
  if (ratio.hi < 0x1p-200 || lambda.hi * lesser(up.hi - down.hi, 1.0) > 8 * kFarthestFall)
    return {infinite()};
  return -(log_excess(down, ratio) * a + log_excess(up, up + 1) * b);
}

// a b / (a + b), which is the variance of lambda.
inline Twofold beta_variance(double a, double b) {
  return lesser(a, b) / (Twofold{lesser(a, b)} / greater(a, b) + 1);
}

inline double beta_stirling_rest(double a, double b) {
  return (stirling_rest(a) + stirling_rest(b)) - stirling_rest(a + b);
}

// ln(x^a y^b / B(a, b)), which is -infinity or NaN where that overflows. Needs lambda >= 0.
SB_COLD Twofold log_beta_weight(double a, double b, Split at, Twofold lambda) {
  const double least = lesser(a, b), most = greater(a, b);
  if (least >= kStirlingStart) {
    const Twofold at_mean = scaled(log_of(beta_variance(a, b)) - kLogOfTwoPi, 0.5);
    return at_mean - beta_stirling_rest(a, b) - beta_fall(a, b, at, lambda);
  }
  const Twofold rising =
      most < kStirlingStart ? log_gamma(sum_of(a, b)) - log_gamma({most}) : log_rising(most, least);
  return at.log_x() * a + at.mirrored().log_x() * b + (rising - log_gamma({least}));
}

// I, for a >= 1 and lambda >= 0.
SB_COLD double beta_tail(double a, double b, Split at, Twofold lambda) {
  if (lesser(a, b) >= kSaddleStart && lambda.hi <= kSaddleReach * lesser(a, b)) {
    const Twofold fall = beta_fall(a, b, at, lambda);
    if (!(fall.hi < kExponentLimit)) return 0;
    const double spread = root(beta_variance(a, b).hi);
    return exp_times(-fall - beta_stirling_rest(a, b),
                     saddle_sums(fall, spread / a, spread / b).tail);
  }
  const Twofold weight = log_beta_weight(a, b, at, lambda);
  if (!(weight.hi > -kExponentLimit)) return 0;
  const double sum = beta_fraction(a, b, at.x.hi, at.y.hi, lambda.hi);
  return exp_times(weight, sum_of(a, 1) / a / (lambda + 1) * sum);
}

// The large parts cancel exactly before the small ones are added.
inline Twofold lambda_of(double a, double b, double x) {
  const Twofold left = product_of(a, x), right = product_of(b, x), rest = sum_of(a, -left.hi);
  return sum_of(rest.hi, -right.hi) + rest.lo - left.lo - right.lo;
}

inline bool is_in_beta_domain(double a, double b, double x) {
  return a >= 0 && b >= 0 && x >= 0 && x <= 1 && !(a == b && (a == 0 || a == infinite()));
}

inline double betainc(double a, double b, double x) {
  if (!is_in_beta_domain(a, b, x)) return undefined();
  if (a == 0 || b == infinite()) return x > 0 ? 1 : 0;
  if (b == 0 || a == infinite()) return x < 1 ? 0 : 1;
  if (x == 0 || x == 1) return magnitude(x);
  const Split at = {{x}, sum_of(1, -x)};
  if (a < 1 && x * greater(b, 2.0) <= 1) return beta_of_small(a, b, at.x, false);
  if (b < 1 && at.y.hi * greater(a, 2.0) <= 1) return beta_of_small(b, a, at.y, true);
  const Twofold lambda = lambda_of(a, b, x);
  return lambda.hi >= 0 ? beta_tail(a, b, at, lambda) : 1 - beta_tail(b, a, at.mirrored(), -lambda);
}

// The derivative of I in x.
inline double beta_density(double a, double b, double x) {
  if (!is_in_beta_domain(a, b, x)) return undefined();
  if (a == 0 || b == 0 || a == infinite() || b == infinite()) return 0;
  if (x == 0) return a < 1 ? infinite() : a == 1 ? b : 0;
  if (x == 1) return b < 1 ? infinite() : b == 1 ? a : 0;
  const Split at = {{x}, sum_of(1, -x)};
  const Twofold lambda = lambda_of(a, b, x);
  const Twofold weight = lambda.hi >= 0 ? log_beta_weight(a, b, at, lambda)
                                        : log_beta_weight(b, a, at.mirrored(), -lambda);
  return exp_times(weight - (log_of(x) + log_of(at.y)), {1});
}

}  // namespace sb::special
