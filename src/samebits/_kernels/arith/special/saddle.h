// A tail of the gamma or beta distribution near its mean, when the parameters are large.
//
// This is Temme's uniform expansion (1979, 1987), with its coefficients made as they are needed.
// Let v be the distance from the mean in standard deviations, and e^(-u^2 / 2) the density's fall
// from there. Both distributions satisfy v dv/du = u (1 - alpha v) (1 + beta v), and the tail from
// u = t is the integral of e^(-u^2 / 2) u / v. So expand u / v in powers of u, and integrate each.
#pragma once

#include "arith/special/gamma.h"
#include "arith/special/normal.h"

namespace sb::special {

// It serves from this parameter up, within this share of it from the mean. There each term is
// under a seventh of the one before, and beyond, the series and fractions take under 150 steps.
constexpr double kSaddleStart = 100, kSaddleReach = 0.25;
constexpr int kSaddleTerms = 20;

struct SaddleSums {
  Twofold tail;     // the integral, times e^(t^2 / 2) / sqrt(2 pi)
  double weighted;  // the same, with term n counted n times
};

// Needs fall = t^2 / 2 from 0 to kExponentLimit.
SB_COLD SaddleSums saddle_sums(Twofold fall, double alpha, double beta) {
  const Twofold scaled_t = fall.hi > 0 ? root_of(fall) : Twofold{0};
  const Twofold leading = scaled(erfcx_of(scaled_t), 0.5);
  const double t = scaled_t.hi / kRootOfHalf.hi;
  double c[kSaddleTerms + 1], f[kSaddleTerms + 1];  // of v / u and of u / v
  c[0] = f[0] = 1;
  double square = 1, earlier_square = 0;  // of (v / u)^2
  double moment = leading.hi, earlier_moment = 0, power = kInverseRootOfTwoPi.hi;
  double sum = 0, weighted = 0, earlier_term = 1;
  SB_NO_UNROLL
  for (int n = 1; n <= kSaddleTerms; ++n) {
    const double next =
        ((beta - alpha) * c[n - 1] - alpha * beta * earlier_square) * (2.0 / (n + 2));
    earlier_square = square, square = next;
    double of_square = 0, of_inverse = 0;
    for (int i = 1; i < n; ++i) of_square += c[i] * c[n - i], of_inverse += c[i] * f[n - i];
    c[n] = 0.5 * (square - of_square);
    f[n] = -(of_inverse + c[n]);
    const double next_moment = power + (n - 1) * earlier_moment;
    earlier_moment = moment, moment = next_moment, power *= t;
    const double term = f[n] * moment;
    sum += term, weighted += n * term;
    if (magnitude(term) + magnitude(earlier_term) < 0x1p-56 * leading.hi) break;
    earlier_term = term;
  }
  return {leading + sum, weighted};
}

}  // namespace sb::special
