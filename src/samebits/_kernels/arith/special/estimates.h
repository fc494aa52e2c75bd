// Estimates of special functions in plain float64, which settle nearly every float32 result.
//
// They decide no bits. A formula is within 2^-52 of its function, so where all numbers near an
// estimate round to one float32, the formula's result rounds to that too. An estimate gives up by
// returning NaN. Errors are relative; T stands for a table's, and L and E for those of log and exp.
#pragma once

#include "arith/functions/each/exp.h"
#include "arith/functions/each/log1p.h"
#include "arith/special/normal.h"
#include "arith/special/zeta.h"

namespace sb::special {

struct Estimated {
  // Each bound below is under half of this.
  static constexpr double kRoughError = 0x1p-35;
  static_assert(kRoughPieceError <= 0x1p-37 && Log1p::kRoughError <= 0x1.1p-45 &&
                Exp::kRoughError <= 0x1p-44);
};

// Within 1.6 (T + L), as the sum is at least 1 / 1.6 of its terms' sizes, or of the one with ln x.
struct RoughGammaln : Estimated {
  static SB_INLINE double rough(double x) {
    const double log = Log::rough(x);
    if (x >= kStirlingStart) {
      const double w = reciprocal(x), rest = w * polynomial(kStirlingSeries, w * w);
      return fused(x - 0.5, log, (0.5 * kLogOfTwoPi.hi - x) + rest);
    }
    const bool is_small = x < 0.5;
    const double zeros = (x - 1) * (is_small ? x : x - 2);
    return fused(zeros, kLogGamma.rough(is_small ? x + 1 : x), (is_small ? -1 : 0) * log) + 0.0;
  }
};

// Within T + L. Below 1/2 the table's part is under a third of 1 / x.
struct RoughDigamma : Estimated {
  static SB_INLINE double rough(double x) {
    const double w = nan_unless(x > 0, reciprocal(x));
    if (x >= kStirlingStart)
      return Log::rough(x) - w * fused(w, polynomial(kDigammaSeries, w * w), 0.5);
    const double y = x < 0.5 ? x + 1 : x;
    return fused((y - kDigammaRoot.hi) - kDigammaRoot.lo, kDigamma.rough(y), x < 0.5 ? -w : 0);
  }
};

// The terms are positive, and each is within 110 (L + 2 u) + E + s u. One that exp raises to
// e^-110 is under 2^-50 of the first.
struct RoughHurwitzZeta : Estimated {
  static constexpr double kMostOrder = 64, kMostExponent = 75;

  static SB_INLINE double rough(double s, double q) {
    double exponent = -s * Log::rough(q), sum = 0, w = q;
    if (!(s > 1 && s <= kMostOrder && magnitude(exponent) <= kMostExponent)) return not_a_number();
    SB_NO_UNROLL
    for (double k = 1; w < s + 8; ++k) {
      const double term = Exp::rough(exponent);
      sum += term;
      if (term * (s + 8) < 0x1p-44 * (s - 1) * sum) return sum;  // the rest is below that share
      w = q + k, exponent = -s * Log::rough(w);
    }
    return fused(Exp::rough(exponent), fused(w, reciprocal(s - 1), maclaurin_rest(s, w).hi), sum);
  }
};

// For n = 1, within T + 8 u. A factorial adds n u to zeta's error.
struct RoughPolygamma : Estimated {
  static SB_COLD double of_other_order(double n, double x) {
    if (n == 0) return RoughDigamma::rough(x);
    if (!(n > 1 && n < RoughHurwitzZeta::kMostOrder && is_integer(n))) return not_a_number();
    double weight = 1;
    SB_NO_UNROLL
    for (double k = 2; k <= n; ++k) weight *= -k;
    return weight * RoughHurwitzZeta::rough(n + 1, x);
  }

  static SB_INLINE double rough(double n, double x) {
    if (n != 1) return of_other_order(n, x);
    const double w = nan_unless(x > 0, reciprocal(x));
    if (x >= kStirlingStart) return fused(w, trigamma_rest(w), w);
    return kTrigamma.rough(x) * w * w;
  }
};

// The smaller tail is the product of these two, which are within T + 3 u and E + 110 u. Where
// either takes a nearer argument, the tail and its estimate are both too small for float32.
struct RoughTail : Estimated {
  static constexpr double kFarthest = 40;

  static SB_INLINE double factor(double x) {
    return 0.5 * kErfcx.rough(kRootOfHalf.hi * at_most(magnitude(x), kFarthest));
  }
  static SB_INLINE double bell(double x) { return Exp::rough(-0.5 * x * x); }
};

struct RoughNdtr : RoughTail {
  static SB_INLINE double rough(double x) {
    const double tail = factor(x) * bell(x);
    return x < 0 ? tail : 1 - tail;
  }
};

// The logarithm passes on at most 1.45 times the tail's error. Taking 1 from the factor adds 60 u.
struct RoughLogNdtr : RoughTail {
  static SB_INLINE double rough(double x) {
    const double scaled_tail = nan_unless(x >= -kFarthest, factor(x));
    const double log = Log1p::rough(x > 0 ? -scaled_tail * bell(x) : scaled_tail - 1);
    return x > 0 ? log : fused(-0.5 * x, x, log);
  }
};

}  // namespace sb::special
