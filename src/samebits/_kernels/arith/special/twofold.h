// Numbers of about 104 bits, as the sum of two doubles (Dekker, 1971).
//
// A special function is not correctly rounded, so each of its steps must have the same bits on
// every processor. This folder therefore uses + - * / and sqrt alone, and a true FMA for their
// errors. It shares nothing with arith/functions, whose stages may differ with and without an FMA.
#pragma once

#include "arith/element.h"

namespace sb::special {

struct Twofold {
  double hi, lo = 0;  // hi is the sum, rounded
};

SB_INLINE double infinite() { return real_of(kExponentBits); }
SB_INLINE double undefined() { return real_of(kExponentBits | i64(1) << 51); }
SB_INLINE bool has_sign(double x) { return bits_of(x) < 0; }

// Ties go to even.
inline double nearest_integer(double x) {
  if (!(magnitude(x) < 0x1p52)) return x;
  const double shift = x < 0 ? -0x1p52 : 0x1p52;
  return (x + shift) - shift;
}

inline bool is_integer(double x) { return nearest_integer(x) == x; }
inline bool is_odd(double integer) { return !is_integer(integer / 2); }

// Needs |a| >= |b| or a = 0.
SB_INLINE Twofold ordered(double a, double b) {
  const double hi = a + b;
  return {hi, (a - hi) + b};
}

SB_INLINE Twofold sum_of(double a, double b) {
  const double hi = a + b, from_b = hi - a;
  return {hi, (a - (hi - from_b)) + (b - from_b)};
}

inline Twofold product_of(double a, double b) {
  const double hi = a * b;
  return {hi, product_error(a, b, hi)};
}

SB_INLINE Twofold operator-(Twofold a) { return {-a.hi, -a.lo}; }
SB_INLINE Twofold size_of(Twofold a) { return a.hi < 0 ? -a : a; }

// Exact for a power of two.
SB_INLINE Twofold scaled(Twofold a, double power) { return {a.hi * power, a.lo * power}; }

// A sum is within 2^-104 of its larger term, and a product or quotient within 2^-102 of itself.
// Overflow gives NaN, so callers keep clear of it.
inline Twofold operator+(Twofold a, double b) {
  const Twofold sum = sum_of(a.hi, b);
  return ordered(sum.hi, sum.lo + a.lo);
}

inline Twofold operator+(Twofold a, Twofold b) {
  const Twofold sum = sum_of(a.hi, b.hi);
  return ordered(sum.hi, sum.lo + (a.lo + b.lo));
}

inline Twofold operator*(Twofold a, double b) {
  const Twofold product = product_of(a.hi, b);
  return ordered(product.hi, product.lo + a.lo * b);
}

inline Twofold operator*(Twofold a, Twofold b) {
  const Twofold product = product_of(a.hi, b.hi);
  return ordered(product.hi, product.lo + (a.hi * b.lo + a.lo * b.hi));
}

inline Twofold operator/(Twofold a, Twofold b) {
  const double hi = a.hi / b.hi;
  const double remainder = fused(-hi, b.hi, a.hi);  // exact
  return ordered(hi, ((remainder + a.lo) - hi * b.lo) / b.hi);
}

SB_INLINE Twofold operator-(Twofold a, double b) { return a + -b; }
SB_INLINE Twofold operator-(Twofold a, Twofold b) { return a + -b; }
SB_INLINE Twofold operator/(Twofold a, double b) { return a / Twofold{b}; }
SB_INLINE Twofold operator/(double a, Twofold b) { return Twofold{a} / b; }

// Needs x > 0.
inline Twofold root_of(Twofold x) {
  const double hi = root(x.hi);
  return ordered(hi, (fused(-hi, hi, x.hi) + x.lo) / (2 * hi));
}

// Coefficients start from the constant term. Even and odd terms go side by side, for speed.
template <int Terms>
SB_INLINE double polynomial(const double (&terms)[Terms], double x) {
  const double square = x * x;
  double sums[2] = {};
  SB_UNROLL
  for (int i = Terms - 1; i >= 0; --i)
    sums[i & 1] = i >= Terms - 2 ? terms[i] : sums[i & 1] * square + terms[i];
  return sums[0] + sums[1] * x;
}

}  // namespace sb::special
