// Poisson and binomial variates, as one method: a Poisson count is the limit p = 0 of a binomial.
// These formulas are frozen; docs/random.md states them, and gamma.h describes the interface.
//
// Small means invert the distribution function. Others use Hoermann's transformed rejection ("The
// generation of binomial random variates", 1993), with the probabilities in Loader's form ("Fast
// and accurate computation of binomial probabilities", 2000), which does not cancel at any mean.
#pragma once

#include "arith/random/gamma.h"

namespace sb {

struct CountTry {
  static constexpr int kBlocks = 1;
  double u, v;

  SB_INLINE static CountTry of(const u64* word) {
    return {open_uniform(word[0]), open_uniform(word[1])};
  }
};

// B(2 j) / (2 j (2 j - 1)), with Bernoulli's numbers.
struct StirlingTerm {
  static constexpr double of(int j) {
    return 1. / (j == 1 ? 12 : j == 2 ? -360 : j == 3 ? 1260 : j == 4 ? -1680 : 1188);
  }
};

// The probability exp(-exponent) / divisor.
struct Chance {
  double exponent, divisor;
};

// That a Poisson count with this mean, of at least 10, is k = mean + excess.
SB_INLINE Chance poisson_chance(double k, double mean, double excess) {
  if (k < 16) {
    double factorial = 1, power = 1;
    SB_NO_UNROLL
    for (double j = 1; j <= k; ++j) factorial *= j, power *= mean;
    return {mean, factorial / power};
  }
  const double s = excess / (k + mean), r = 1 / k;
  const double deviance = magnitude(s) <= kAtanhLimit ? s * (excess + 2 * k * atanh_excess(s))
                                                      : k * short_log(k / mean) - excess;
  return {deviance + r * horner<StirlingTerm, 1, 5>(r * r), root(2 * kNearestPi * k)};
}

SB_INLINE i64 greatest_count(int type) {
  return i64(~0ULL >> greater(64 - 8 * size_of(type) + is_signed_integer(type), 1));
}

// For a binomial count, `most` is n and p <= 1/2.
template <bool IsBinomial>
struct Count {
  static constexpr double kLeastRejecting = 10;
  static constexpr int kMostInverted = 64;  // a greater count has a chance under 2^-96
  i64 most;
  double mean, p;
  double at_zero = 0, odds = 0, growth = 0;      // for inversion
  double a = 0, b = 0, height = 0, squeeze = 0;  // for rejection

  SB_INLINE Count(i64 most, double mean, double p) : most(most), mean(mean), p(p) {
    if (mean >= kLeastRejecting) {
      b = 1.15 + 2.53 * root(mean * (1 - p));
      a = (0.0248 * b - 0.0873) + 0.01 * p;
      // Hoermann scales his hat by the mode's chance; this height covers the chances themselves.
      const double r = 1 / b;
      height = 1.13 + 2 * r, squeeze = 0.92 - 4.2 * r;
    } else if (IsBinomial) {
      const double log_q = p <= 0.25 ? -twice_atanh(p / (2 - p)) : short_log(1 - p);
      at_zero = short_exp(double(most) * log_q), odds = p / (1 - p), growth = double(most) * odds;
    } else {
      at_zero = short_exp(-mean), growth = mean;
    }
  }

  // A try gives the count, or a negative number if it fails.
  SB_INLINE i64 by_inversion(double u) const {
    double chance = at_zero;
    SB_NO_UNROLL
    for (int k = 0; k < kMostInverted; ++k) {
      if (u < chance) return k;
      u -= chance;
      chance *= (IsBinomial ? growth - k * odds : growth) / (k + 1);  // zero from k = n on
    }
    return -1;
  }

  // The count is an integer offset from the mean, so that it is not rounded past 2^53.
  SB_INLINE i64 by_rejection(CountTry own) const {
    const i64 base = i64(mean);
    const double rest = mean - double(base), u = own.u - 0.5, edge = 0.5 - magnitude(u);
    const double steep = a / edge, x = (2 * steep + b) * u + (rest + 0.5);
    if (!(magnitude(x) < 0x1p40)) return -1;  // over 300 standard deviations
    const i64 offset = i64(x) - (double(i64(x)) > x);
    if (offset < -base || offset > most - base) return -1;
    const i64 k = base + offset;
    if (edge >= 0.07 && own.v <= squeeze) return k;
    const Chance chance = chance_of(k, double(offset) - rest);
    const double hat = own.v * height * chance.divisor;
    return hat < short_exp(-chance.exponent) * (steep / edge + b) ? k : -1;
  }

  // Two independent Poisson counts, given that their sum is n, are binomial.
  SB_INLINE Chance chance_of(i64 k, double excess) const {
    const Chance own = poisson_chance(double(k), mean, excess);
    if (!IsBinomial) return own;
    const double n = double(most);
    const Chance other = poisson_chance(double(most - k), n - mean, -excess);
    const Chance both = poisson_chance(n, n, 0);
    return {(own.exponent + other.exponent) - both.exponent,
            own.divisor * other.divisor / both.divisor};
  }

  template <class Next>
  SB_INLINE i64 draw(Next next) const {
    SB_NO_UNROLL
    for (int attempt = 0; attempt < kMostTries; ++attempt) {
      const CountTry own = next(0, attempt);
      const i64 k = mean < kLeastRejecting ? by_inversion(own.u) : by_rejection(own);
      if (k >= 0) return k;
    }
    return i64(mean);
  }
};

struct Poisson {
  using Try = CountTry;
  static constexpr int kParts = 1;
  bool valid;
  Count<false> count;

  SB_INLINE static bool fits(double mean, double most) {
    return mean >= 0 && mean <= most - 10 * root(most);
  }
  SB_INLINE Poisson(int type, Parameter first, Parameter, bool)
      : valid(fits(first.real(), double(greatest_count(type)))),
        count(greatest_count(type), valid ? first.real() : 0, 0) {}

  template <class Next>
  SB_INLINE u64 draw(int, Next next) const {
    return u64(count.draw(next));
  }
};

struct Binomial {
  using Try = CountTry;
  static constexpr int kParts = 1;
  bool valid, is_flipped;
  Count<true> count;

  // Negative unless it is a whole number from 0 to 2^63 - 1.
  SB_INLINE static i64 trials(Parameter n) {
    if (!is_float(n.type)) return to_integer(n.type, n.bits);
    const double x = n.real();
    return x >= 0 && x < 0x1p63 && double(i64(x)) == x ? i64(x) : -1;
  }
  SB_INLINE Binomial(int type, Parameter first, Parameter second, bool)
      : Binomial(trials(first), second.real(), greatest_count(type)) {}
  SB_INLINE Binomial(i64 n, double p, i64 most)
      : valid(n >= 0 && n <= most && p >= 0 && p <= 1),
        is_flipped(p > 0.5),
        count(of(valid ? n : 0, valid ? lesser(p, 1 - p) : 0)) {}
  SB_INLINE static Count<true> of(i64 n, double p) { return {n, double(n) * p, p}; }

  template <class Next>
  SB_INLINE u64 draw(int, Next next) const {
    const i64 k = count.draw(next);
    return u64(is_flipped ? count.most - k : k);
  }
};

}  // namespace sb
