// The fast pass: a sum held as hi + lo, with a running bound on what was lost.
// Two-sum is Knuth's and the FMA product is standard; docs/methods.md has the proofs.
// Throughout, u = 2^-53.
#pragma once

#include "arith/config.h"

namespace sb {

// How hard a fast pass tries.
enum Grade : int {
  kRough,        // groups of terms added plainly; only for results of at most 24 bits
  kCompensated,  // lo is added plainly; slack stays zero while lo does
  kCareful,      // slack stays zero while hi + lo is exact, which settles ties
};

template <class Real>
struct Pair {
  Real value, error;
};

// value + error = a + b exactly. Overflow leaves NaN or infinity in error.
template <class Real>
SB_INLINE Pair<Real> two_sum(Real a, Real b) {
  const Real sum = a + b;
  const Real from_b = sum - a;
  return {sum, (a - difference(sum, from_b)) + difference(b, from_b)};
}

// sum + a b for a product that float64 holds, so that fusing them only saves an instruction.
template <class Real>
SB_INLINE Real add_exact_product(Real sum, Real a, Real b) {
#if defined(__CUDACC__) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return fused(a, b, sum);
#else
  return sum + a * b;
#endif
}

// bound + size * scale for a power of two. Underflow does no harm: the error being bounded is a
// multiple of 2^-1074, and rounding is monotonic.
template <class Real>
SB_INLINE Real add_scaled(Real bound, Real size, double scale) {
  return add_exact_product(bound, size, splat<Real>(scale));
}

constexpr double kUnderflowLoss = 0x1p-1022;

// Zero if the FMA gives the error of product = fl(a b) exactly; otherwise a bound on the miss.
// The error is a multiple of 2^-1074 once |a b| >= 2^-969.
template <class Real>
SB_INLINE Real underflow_loss(Real a, Real b, Real product) {
  return ((magnitude(product) < 0x1p-968) & (a != 0) & (b != 0)) ? splat<Real>(kUnderflowLoss)
                                                                 : Real{};
}

// Invariant, while all three are finite: |exact - (hi + lo)| <= 1.5 slack.
// The factor covers the roundings of slack itself, for up to 2^48 operations.
template <class Real>
struct Estimate {
  Real hi, lo, slack;

  template <int G = kCareful>
  SB_INLINE void add(Real term) {
    const Pair<Real> high = two_sum(hi, term);
    hi = high.value;
    if constexpr (G == kCareful) {
      const Pair<Real> low = two_sum(lo, high.error);
      lo = low.value;
      slack += magnitude(low.error);
    } else {
      lo += high.error;  // off by at most u |lo|
      slack = add_scaled(slack, magnitude(lo), 0x1p-53);
    }
  }

  template <int G = kCareful>
  SB_INLINE void merge(const Estimate& other) {
    const Pair<Real> high = two_sum(hi, other.hi);
    hi = high.value;
    if constexpr (G == kCareful) {
      const Pair<Real> errors = two_sum(high.error, other.lo);
      const Pair<Real> low = two_sum(lo, errors.value);
      lo = low.value;
      slack += magnitude(errors.error) + magnitude(low.error) + other.slack;
    } else {
      const Real errors = high.error + other.lo;
      lo += errors;
      slack += add_scaled(other.slack, magnitude(errors) + magnitude(lo), 0x1p-53);
    }
  }

  // Adds a product's two terms; -0 lets the compiler drop the addition of its slack.
  SB_INLINE void add_pair(Real value, Real error) { merge({value, error, splat<Real>(-0.0)}); }

  // Wide = false needs a b exact in float64, as it is for every narrower float type.
  template <bool Wide = true, int G = kCareful>
  SB_INLINE void add_product(Real a, Real b) {
    const Real product = a * b;
    if constexpr (Wide) {
      merge<G>({product, product_error(a, b, product), underflow_loss(a, b, product)});
    } else {
      add<G>(product);
    }
  }

  // Adds N <= 8 terms as a tree of depth <= 3, which is off by less than 4 u (sum of |terms|).
  // Needs nonzero terms above 2^-900, so that the bound does not underflow.
  template <int N>
  SB_INLINE void add_roughly(Real (&terms)[N]) {
    static_assert(N == 1 || N == 2 || N == 4 || N == 8);
    Real size = magnitude(terms[0]);
    SB_UNROLL
    for (int i = 1; i < N; ++i) size += magnitude(terms[i]);
    SB_UNROLL
    for (int half = N / 2; half > 0; half /= 2) {
      SB_UNROLL
      for (int i = 0; i < half; ++i) terms[i] += terms[i + half];
    }
    slack = add_scaled(slack, size, 0x1p-51);
    add<kCompensated>(terms[0]);
  }

  // Adds N <= 8 float64 squares to a sum of squares, compensated. As hi only grows, each step adds
  // at most 2.01 u hi to lo, so the 2 N roundings lose under 8 u (|first lo| + 19 u hi) in all.
  template <int N>
  SB_INLINE void add_squares(const Real* x) {
    static_assert(N <= 8);
    const Real first_lo = lo;
    auto any = bits_of(Real{});
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      const Real square = x[i] * x[i];
      const Pair<Real> high = two_sum(hi, square);
      hi = high.value;
      lo += high.error + fused(x[i], x[i], -square);
      any |= bits_of(x[i]);
    }
    const Real loss = add_scaled(splat<Real>(kUnderflowLoss),
                                 add_scaled(magnitude(first_lo), hi, 0x1p-48), 0x1p-50);
    slack += (any & ~kSignBit) != 0 ? loss : Real{};
  }

  // Exact. Afterwards |lo| <= u |hi|.
  SB_INLINE void renormalize() {
    const Pair<Real> sum = two_sum(hi, lo);
    hi = sum.value;
    lo = sum.error;
  }
};

// Covers the roundings in a sum of up to 2^30 squares, and in its root.
SB_INLINE double norm_bound(double squares) { return root(squares) * (1 + 0x1p-20); }

// Below this, the remainder of a division or a square root may underflow.
constexpr double kTiny = 0x1p-850;

template <class Real>
SB_INLINE auto is_tiny(Real x) {
  return (x != 0) & (magnitude(x) < kTiny);
}

// Needs 2^-53 <= d <= 2^53; d = 0 gives NaN. With both remainders exact,
// hi + lo = (q + correction) d + remainder + rest.error, so an exact tie keeps zero slack.
template <class Real>
SB_INLINE Estimate<Real> quotient(Estimate<Real> x, double divisor) {
  const Real d = splat<Real>(divisor);
  x.renormalize();
  const Real q = x.hi / d;
  const Pair<Real> rest = two_sum(fused(-q, d, x.hi), x.lo);
  const Real correction = rest.value / d;
  const Real remainder = fused(-correction, d, rest.value);
  const Real loss = x.slack + magnitude(rest.error) + magnitude(remainder);
  const auto inexact = (loss != 0) | is_tiny(x.hi) | is_tiny(rest.value);
  return {q, correction, inexact ? loss / d + kTiny * 0x1p60 : Real{}};
}

// Needs an exact value >= 0. One Newton step from s = fl(sqrt(hi)): as |rest| <= 3.1 u s^2, the
// step misses sqrt(hi + lo) by less than 5 u^2 s, and slack moves the root by at most slack / s.
template <class Real>
SB_INLINE Estimate<Real> square_root(Estimate<Real> x) {
  x.renormalize();
  const auto usable = x.hi >= kTiny;
  const Real s = root(usable ? x.hi : splat<Real>(1));
  const Real rest = fused(-s, s, x.hi) + x.lo;
  const Real slack = ((rest != 0) | (x.slack != 0)) ? x.slack / s + s * 0x1p-100 : Real{};
  const Real otherwise = ((x.hi == 0) & (x.slack == 0)) ? Real{} : splat<Real>(0x1p1000);
  return {usable ? s : Real{}, usable ? rest / (s + s) : Real{}, usable ? slack : otherwise};
}

// n (sum of squares) - sum^2, which is n^2 times the variance.
template <class Real>
SB_INLINE Estimate<Real> spread(Estimate<Real> sum, Estimate<Real> squares, double count) {
  const Real n = splat<Real>(count);
  sum.renormalize();
  Estimate<Real> result{};
  result.add_product(n, squares.hi);
  result.add_product(-sum.hi, sum.hi);
  result.add_product(n, squares.lo);
  result.add_product(-sum.hi, sum.lo + sum.lo);
  result.add_product(-sum.lo, sum.lo);
  // Moving the sum by e moves its square by at most e (2 |sum| + e).
  const Real moved = sum.slack * (3 * magnitude(sum.hi) + 2 * sum.slack) + 0x1p-1022;
  result.slack += n * squares.slack + (sum.slack != 0 ? moved : Real{});
  return result;
}

}  // namespace sb
