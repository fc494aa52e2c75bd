// Fused multiply-add with the same bits, for a processor that has none. The C library's takes a
// hundred times as long as a product. config.h includes this, inside its namespace.
//
// `Real` is double or a vector of doubles. Nothing here branches but the checks of range, so loops
// over the rest can be vectorised.
#pragma once

namespace software {

template <class Real>
struct WordsOf {
  using Type __attribute__((vector_size(sizeof(Real)))) = u64;
};
template <>
struct WordsOf<double> {
  using Type = u64;
};

template <class Real>
SB_INLINE Real size_of(Real x) {
  return bit_cast<Real>(bit_cast<typename WordsOf<Real>::Type>(x) & (~0ULL >> 1));
}

// The leading 26 bits, which leave at most 26 (Veltkamp). It is NaN from about 2^996 up.
template <class Real>
SB_INLINE Real upper_half(Real x) {
  const Real spread = x * (0x1p27 + 1);
  return spread - (spread - x);
}

// a b - product, for product = fl(a b) below 2^1023 (Dekker). It is exact or NaN, unless the
// product is below 2^-968, and then it is off by under 2^-1072 (Boldo).
template <class Real>
SB_INLINE Real product_error(Real a, Real b, Real product) {
  const Real a_high = upper_half(a), a_low = a - a_high;
  const Real b_high = upper_half(b), b_low = b - b_high;
  return (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
}

// a + b - sum, for sum = fl(a + b) (Knuth).
template <class Real>
SB_INLINE Real sum_error(Real a, Real b, Real sum) {
  const Real from_b = sum - a;
  return (a - (sum - from_b)) + (b - from_b);
}

// a + b, cut toward zero, with the last bit set if it is inexact. Infinity and NaN pass.
template <class Real>
SB_INLINE Real odd_sum(Real a, Real b) {
  using Words = typename WordsOf<Real>::Type;
  const Real sum = a + b, error = sum_error(a, b, sum);
  const Words overshot = (bit_cast<Words>(sum) ^ bit_cast<Words>(error)) >> 63;
  const Real odd = bit_cast<Real>((bit_cast<Words>(sum) - overshot) | 1);
  return size_of(error) > 0 ? odd : sum;
}

// Whether nothing overflows, and the product's error is exact. Sums lose nothing to underflow.
template <class Real>
SB_INLINE auto is_moderate(Real a, Real b, Real c) {
  const Real size = size_of(a * b);
  return ((size_of(a) + size_of(b)) + (size_of(c) + size) < 0x1p990) &
         ((size >= 0x1p-968) | (a == 0) | (b == 0));
}

// The exact result is a sum and two errors. With those added to odd, the last addition rounds as
// the whole would (Boldo and Melquiond). Subtracting keeps the sign of a zero. Needs is_moderate.
template <class Real>
SB_INLINE Real moderate_fused(Real a, Real b, Real c) {
  const Real product = a * b, sum = product + c;
  return sum - (0 - odd_sum(sum_error(product, c, sum), product_error(a, b, product)));
}

// For any floats: the product is exact, and a sum rounded to odd can be rounded again.
SB_INLINE float moderate_fused(float a, float b, float c) {
  return float(odd_sum(double(a) * b, double(c)));
}

SB_COLD double extreme_fused(double a, double b, double c) {
  if (a - a != 0 || b - b != 0) return a * b + c;
  return c - c != 0 ? c : __builtin_fma(a, b, c);
}

}  // namespace software
