// What each kind of reduction adds up in the fast pass, and what it makes of the totals.
#pragma once

#include "arith/settle.h"

namespace sb {

enum Terms : int { kValues, kMagnitudes, kSquares, kProducts, kMoments, kLargest };
enum Finish : int {
  kSum,
  kMean,       // sum / divisor
  kRoot,       // sqrt(sum)
  kVariance,   // spread / (count divisor)
  kDeviation,  // its root
  kWords,      // not rounded: the exact accumulator itself
  kEstimate,   // not rounded: hi, lo and slack, to be merged with other ranks'
};

struct Formula {
  i64 finish;
  i64 type;
  i64 count;
  double divisor;  // zero where the result is NaN
};

template <class Body>
SB_INLINE void with_terms(i64 terms, Body body) {
  switch (terms) {
    case kValues:
      return body(Constant<kValues>{});
    case kMagnitudes:
      return body(Constant<kMagnitudes>{});
    case kSquares:
      return body(Constant<kSquares>{});
    case kProducts:
      return body(Constant<kProducts>{});
    case kMoments:
      return body(Constant<kMoments>{});
    default:
      return body(Constant<kLargest>{});
  }
}

SB_INLINE constexpr int sums_of(int terms) { return terms == kMoments ? 2 : 1; }

template <class Real, int T>
struct Tally {
  Estimate<Real> sum[sums_of(T)];

  // Zeros are harmless terms, so callers pad with them. Only kProducts reads y.
  template <bool Wide, int G, int N>
  SB_INLINE void add(const Real* x, const Real* y) {
    if constexpr (G == kRough && T != kLargest) {
      static_assert(!Wide && T != kMoments);
      Real terms[N];
      SB_UNROLL
      for (int i = 0; i < N; ++i) {
        terms[i] = T == kValues       ? x[i]
                   : T == kMagnitudes ? magnitude(x[i])
                                      : x[i] * (T == kSquares ? x[i] : y[i]);
      }
      sum[0].add_roughly(terms);
    } else if constexpr (T == kSquares && G == kCompensated && Wide) {
      sum[0].template add_squares<N>(x);
    } else {
      SB_UNROLL
      for (int i = 0; i < N; ++i) {
        if constexpr (T == kLargest) keep_larger(magnitude(x[i]));
        if constexpr (T == kValues || T == kMoments) sum[0].template add<G>(x[i]);
        if constexpr (T == kMagnitudes) sum[0].template add<G>(magnitude(x[i]));
        if constexpr (T == kProducts) sum[0].template add_product<Wide, G>(x[i], y[i]);
        if constexpr (T == kSquares || T == kMoments) {
          sum[sums_of(T) - 1].template add_product<Wide, G>(x[i], x[i]);
        }
      }
    }
  }

  SB_INLINE void merge(const Tally& other) {
    if constexpr (T == kLargest) return keep_larger(other.sum[0].hi);
    for (int i = 0; i < sums_of(T); ++i) sum[i].merge(other.sum[i]);
  }

  // Keeps lo, and with it the compensated grade's slack, small over long runs.
  SB_INLINE void renormalize() {
    if constexpr (T == kLargest) return;
    for (int i = 0; i < sums_of(T); ++i) sum[i].renormalize();
  }

  // The estimate of the result itself.
  SB_INLINE Estimate<Real> conclude(const Formula& formula) const {
    Estimate<Real> result = sum[0];
    if constexpr (T == kValues) {
      if (formula.finish == kMean) result = quotient(result, formula.divisor);
    } else if constexpr (T == kSquares) {
      if (formula.finish == kRoot) result = square_root(result);
    } else if constexpr (T == kMoments) {
      const double n = double(formula.count);
      result = quotient(quotient(spread(sum[0], sum[1], n), n), formula.divisor);
      if (formula.finish == kDeviation) result = square_root(result);
    }
    return result;
  }

 private:
  // NaN stays. Its bits cannot be compared: a GPU's fabs may leave its sign.
  SB_INLINE void keep_larger(Real x) { sum[0].hi = ((x > sum[0].hi) | (x != x)) ? x : sum[0].hi; }
};

// A maximum is exact as it stands, so it never needs the exact route.
template <int T>
SB_INLINE Settled settle_result(int type, const Estimate<double>& result) {
  if constexpr (T == kLargest) return {round_double(type, result.hi), true};
  return settle(type, result);
}

}  // namespace sb
