// The logarithm, exponential and sine that the samplers use: short fixed formulas, good to a few
// last places. They have no fma, so they are as quick on a processor without one.
// These formulas are frozen; docs/random.md states them.
#pragma once

#include "arith/element.h"
#include "arith/random/variates.h"

namespace sb {

// Term::of(First) + Term::of(First + 1) x + ..., up to the term Last, by Horner's rule.
template <class Term, int First, int Last>
SB_INLINE double horner(double x) {
  constexpr double coefficient = Term::of(First);
  if constexpr (First == Last) {
    return coefficient;
  } else {
    return horner<Term, First + 1, Last>(x) * x + coefficient;
  }
}

struct ExpTerm {
  static constexpr double of(int j) {
    double factorial = 1;  // exact up to 22!
    for (int i = 2; i <= j; ++i) factorial *= i;
    return 1 / factorial;
  }
};

struct SineTerm {
  static constexpr double of(int j) { return (j % 2 ? -1 : 1) * ExpTerm::of(2 * j + 1); }
};

constexpr double kNearestPi = 0x1.921fb54442d18p1, kNearestLog2 = 0x1.62e42fefa39efp-1;

// The leading 52 bits and a half, as a number in (0, 1). Exact.
SB_INLINE double open_uniform(u64 word) { return Variates<double>::fraction(word) + 0x1p-53; }

// atanh(s) / s - 1, for |s| <= kAtanhLimit.
constexpr double kAtanhLimit = 11. / 64;
SB_INLINE double atanh_excess(double s) {
  const double q = s * s;
  return q * horner<AtanhTerm<double>, 1, 9>(q);
}

SB_INLINE double twice_atanh(double s) { return 2 * (s + s * atanh_excess(s)); }

// Needs a normal x > 0. It is 2^k m, with 181/256 <= m < 181/128.
SB_INLINE double short_log(double x) {
  const u64 one = u64(bits_of(1.)), bits = u64(bits_of(x));
  const u64 field = (bits + (one - u64(bits_of(181. / 256)))) >> 52;
  const double k = real_of(bits_of(0x1p52) | i64(field)) - (0x1p52 + 1023);
  const double m = real_of(i64(bits + one - (field << 52)));
  return k * kNearestLog2 + twice_atanh((m - 1) / (m + 1));
}

// For x <= 1. It is 0 where the result would be near the subnormal range, or in it.
SB_INLINE double short_exp(double x) {
  if (!(x >= -708)) return 0;
  // log 2 cut to 32 bits, whose product with k is exact, and the rest of it.
  constexpr double high = 0x1.62e42feep-1, low = 0x1.a39ef35793c76p-33;
  const double k = (x * (1 / kNearestLog2) + 0x1.8p52) - 0x1.8p52;
  return horner<ExpTerm, 0, 13>((x - k * high) - k * low) * power_of_two(int(k));
}

// For |x| <= pi / 2.
SB_INLINE double short_sin(double x) { return x * horner<SineTerm, 0, 10>(x * x); }

}  // namespace sb
