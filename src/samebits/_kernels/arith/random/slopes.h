// How a gamma or beta variate x moves with its shape a while its quantile stays the same: the
// implicit gradient -(dF/da) / (dF/dx) of Figurnov, Mohamed and Mnih (2018).
// These formulas are frozen; docs/random.md states them.
//
// F is a power times a continued fraction (DLMF 8.9 and 8.17.22), which is differentiated term by
// term. That converges slowly near the mean of a large shape, where an expansion in 1 / a serves.
#pragma once

#include "arith/random/distributions.h"
#include "arith/random/short_functions.h"
#include "arith/sloped.h"

namespace sb {

// B(2 j) / (2 j), with Bernoulli's numbers.
struct DigammaTerm {
  static constexpr double of(int j) {
    return j == 6 ? -691. / 32760
                  : 1. / (j == 1   ? 12
                          : j == 2 ? -120
                          : j == 3 ? 252
                          : j == 4 ? -240
                                   : 132);
  }
};

SB_INLINE double short_digamma(double x) {
  double skipped = 0;
  SB_NO_UNROLL
  for (; x < 12; ++x) skipped += 1 / x;  // x > 0
  const double r = 1 / x, q = r * r;
  return (short_log(x) - (r / 2 + q * horner<DigammaTerm, 1, 6>(q))) - skipped;
}

// c K + dK/da for K = 1 / (1 + odd(0) / (1 + even(1) / (1 + odd(1) / ...))), by Steed's sum.
template <class Odd, class Even>
SB_INLINE double fraction_slope(double c, Odd odd, Even even) {
  constexpr int kMostPairs = 1024;  // a shape just under kLargeShape takes the most, about 200
  Sloped ratio = {1}, change = {1};
  double total = c;
  const auto step = [&](Sloped term) {
    const Sloped product = term * ratio;
    ratio = Sloped{1} / (product + 1);
    change = change * (product * ratio) * -1;
    total += c * change.value + change.slope;
  };
  SB_NO_UNROLL
  for (double m = 0; m < kMostPairs; ++m) {
    if (m > 0) step(even(m));
    step(odd(m));
    const double last = magnitude(c * change.value) + magnitude(change.slope);
    if (!(last > 0x1p-36 * magnitude(total))) break;
  }
  return total;
}

constexpr double kLargeShape = 4096;

SB_INLINE bool is_near_large_mean(double a, double u) {
  return a >= kLargeShape && magnitude(u) <= 0.125;
}

// Two terms in 1 / a of the slope over x (1 - x), at x = (1 + u) mean. For a gamma variate it is
// the slope over x, with a `mean` of 0.
SB_INLINE double expanded_slope(double a, double mean, double u) {
  const double first = 2 * (1 + atanh_excess(u / (2 + u))) / (2 + u);  // log(1 + u) / u
  const double rho = 1. / 6 - u * (1. / 12 - u * (1. / 20 - u * (1. / 30)));
  return (first + ((1 - mean) * rho + mean * (0.5 - u * rho)) / a) / a;
}

SB_COLD double positive_gamma_slope(double a, double x) {
  if (is_near_large_mean(a, x / a - 1)) return x * expanded_slope(a, 0, x / a - 1);
  const Sloped s = {a, 1};
  if (x < a + 1) {
    const auto odd = [&](double m) {
      return (s + m) / (s + 2 * m) * (Sloped{-x} / (s + (2 * m + 1)));
    };
    const auto even = [&](double m) {
      return Sloped{m} / (s + 2 * m) * (Sloped{x} / (s + (2 * m - 1)));
    };
    return -fraction_slope(short_log(x) - short_digamma(a + 1), odd, even) * (x / a);
  }
  const auto odd = [&](double m) { return Sloped{((m + 1) - a) / x, -1 / x}; };
  const auto even = [&](double m) { return Sloped{m / x}; };
  return fraction_slope(short_log(x) - short_digamma(a), odd, even);
}

// c K + dK/da for the fraction K of I_x(p, q), where n = p + q.
SB_COLD double beta_fraction_slope(double c, Sloped p, Sloped q, double n, double x) {
  const auto odd = [&](double m) {
    return (p + m) / (p + 2 * m) * (Sloped{n + m, 1} * -x / (p + (2 * m + 1)));
  };
  const auto even = [&](double m) {
    return Sloped{m} / (p + 2 * m) * ((q + -m) * x / (p + (2 * m - 1)));
  };
  return fraction_slope(c, odd, even);
}

// The slope over 1 - x. As b or x nears 0 the upper fraction cancels, while the slope tends to
// a limit; so b is kept from 0, and a small x is taken for a gamma variate.
SB_INLINE double beta_slope(double a, double b, double x) {
  constexpr double kSmall = 0x1p-26;
  b = greater(b, kSmall * a);
  const double n = a + b, mean = a / n;
  if (is_near_large_mean(a, x / mean - 1)) return x * expanded_slope(a, mean, x / mean - 1);
  const double c = short_log(x) + short_digamma(n);
  if (x < (a + 1) / (n + 2)) {
    return -beta_fraction_slope(c - short_digamma(a + 1), {a, 1}, {b}, n, x) * (x / a);
  }
  if (x < kSmall) return positive_gamma_slope(a, n * x) / n;
  return beta_fraction_slope(c - short_digamma(a), {b}, {a, 1}, n, 1 - x) * (x / b);
}

constexpr double kLeastSloped = 0x1p-1022;

SB_INLINE double gamma_slope(double a, double x) {
  if (!is_size(a) || !is_size(x)) return real_of(-1);
  return lesser(a, x) < kLeastSloped ? 0 : positive_gamma_slope(a, x);
}

// PyTorch's convention: the slope over 1 - x, from the sum of the two shapes.
SB_INLINE double dirichlet_slope(double a, double x, double total) {
  if (!is_size(a) || !is_size(total) || !(x >= 0 && x <= 1)) return real_of(-1);
  return lesser(a, x) < kLeastSloped ? 0 : beta_slope(a, total - a, x);
}

}  // namespace sb
