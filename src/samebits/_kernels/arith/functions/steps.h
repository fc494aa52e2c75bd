// Small steps that the first two stages of every function share, for a double or a vector of them.
//
// Throughout this folder u = 2^-53, and errors are relative unless they are called absolute.
// A pair stands for value + error, with |error| <= 2^-45 |value|; in a normal pair it is <= u.
// Polynomials give pairs within 2^-48, and no function adds up more than four such parts.
//
// A stage's value may differ between processors, as its bound holds with or without an FMA.
#pragma once

#include "arith/element.h"
#include "arith/estimate.h"

namespace sb {

constexpr double kUnit = 0x1p-53;

// Bounds one product, quotient or uncancelled sum of pairs, while nothing underflows. The largest
// part is what a quotient drops, error_b / value_b times its own error part: 2^-45 2^-44.
// Each rounding of an error part, fused or not, adds under 2^-96.
constexpr double kPairError = 0x1p-88;

// Adding it rounds a number below 2^51 to an integer, and leaves that in the low bits.
constexpr double kIntegerShift = 0x1.8p52;

// Below this, a function that starts as x + O(x^2) is its argument to within 2^-100.
constexpr double kTinyArgument = 0x1p-100;

// What the fine stage knows: the result is (value + error) 2^exponent, to within `bound`.
// The stage gives up by making the value NaN.
template <class Real>
struct Fine {
  Pair<Real> pair;
  Real exponent, bound;
};

template <class Real>
SB_INLINE Fine<Real> fine_result(Pair<Real> pair, double bound, Real exponent = Real{}) {
  return {pair, exponent, splat<Real>(bound)};
}

// A result that needs no arithmetic: a zero, an infinity, NaN or 1.
struct Special {
  bool applies;
  double value;
};

SB_INLINE double infinity() { return real_of(kExponentBits); }
SB_INLINE double not_a_number() { return real_of(kExponentBits | i64(1) << 51); }

// a b + c, where b and c may be scalars. Without an FMA, the product is rounded too.
template <class Real, class B, class C>
SB_INLINE Real mul_add(Real a, B b, C c) {
#if SB_HAS_FMA
  return fused(a, b - Real{}, c - Real{});
#else
  return a * b + c;
#endif
}

// Needs a product below 2^1023. Underflow costs under 2^-1072, absolutely. Without an FMA, a factor
// past 2^996 makes the error NaN, and so the stage gives up.
template <class Real>
SB_INLINE Pair<Real> exact_product(Real a, Real b) {
  const Real product = a * b;
#if SB_HAS_FMA
  return {product, fused(a, b, -product)};
#else
  return {product, software::product_error(a, b, product)};
#endif
}

// a b + c with one rounding on any processor. Needs fl(a b) + c or a b itself to be exact.
template <class Real, class B, class C>
SB_INLINE Real cancelling_mul_add(Real a, B b, C c) {
#if SB_HAS_FMA
  return mul_add(a, b, c);
#else
  const Pair<Real> product = exact_product(a, b - Real{});
  return (product.value + c) - (0 - product.error);  // subtracting keeps the sign of a zero
#endif
}

template <class Real>
SB_INLINE Real with_sign_of(Real x, Real sign) {
  return real_of((bits_of(x) & ~kSignBit) | (bits_of(sign) & kSignBit));
}

// -x where `sign` is negative.
template <class Real>
SB_INLINE Real flipped_by(Real x, Real sign) {
  return real_of(bits_of(x) ^ (bits_of(sign) & kSignBit));
}

// A number whose sign bit is the last bit of x.
template <class Real>
SB_INLINE Real last_bit_as_sign(Real x) {
  return real_of(-(bits_of(x) & 1) & kSignBit);
}

// These three let NaN through.
template <class Real>
SB_INLINE Real at_most(Real x, double limit) {
  return lesser(splat<Real>(limit), x);
}
template <class Real>
SB_INLINE Real at_least(Real x, double limit) {
  return greater(splat<Real>(limit), x);
}
template <class Real>
SB_INLINE Real within(Real x, double limit) {
  return magnitude(x) > limit ? with_sign_of(splat<Real>(limit), x) : x;
}

template <class Condition, class Real>
SB_INLINE Real nan_unless(Condition condition, Real x) {
  return condition ? x : splat<Real>(not_a_number());
}

// 1 / x within 2 u, and 1 / sqrt(x) within 3 u, or else NaN for an x that is zero or out of range.
//
// The GPU's IEEE operations branch, which keeps a thread's elements from overlapping. So there they
// start from the hardware's guess r, with r x or r^2 x = 1 - d, and take one step of third order.
// Checking |d| < 2^-18 bounds what that leaves by u / 2, whatever the guess was.
#ifdef __CUDACC__
SB_INLINE double if_small(double d, double x) {
  const bool small = fabsf(__int_as_float(__double2hiint(d))) < __int_as_float((1023 - 18) << 20);
  return __hiloint2double(small ? __double2hiint(x) : 0x7ff80000, __double2loint(x));
}
SB_INLINE double reciprocal(double x) {
  double r;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
  const double d = fused(-x, r, 1.0);
  return fused(if_small(d, fused(d, d, d)), r, r);
}
SB_INLINE double reciprocal_root(double x) {
  double r;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
  const double d = fused(-x * r, r, 1.0);
  return fused(if_small(d, fused(d, 0.375, 0.5) * d), r, r);
}
#else
template <class Real>
SB_INLINE Real reciprocal(Real x) {
  return 1 / x;
}
template <class Real>
SB_INLINE Real reciprocal_root(Real x) {
  return 1 / root(x);
}
#endif

// Needs an integer from -1022 to 1023.
template <class Real>
SB_INLINE Real two_to(Real exponent) {
  return real_of((bits_of(exponent + (kIntegerShift + 1023)) & 0x7ff) << 52);
}

template <class Condition, class Real>
SB_INLINE Pair<Real> either(Condition condition, Pair<Real> a, Pair<Real> b) {
  return {condition ? a.value : b.value, condition ? a.error : b.error};
}

template <class Real>
SB_INLINE Pair<Real> flipped_by(Pair<Real> x, Real sign) {
  return {flipped_by(x.value, sign), flipped_by(x.error, sign)};
}

template <class Real>
SB_INLINE Pair<Real> argument_if_tiny(Real x, Pair<Real> otherwise) {
  return either(magnitude(x) < kTinyArgument, Pair<Real>{x, Real{}}, otherwise);
}

// two_sum for |a| >= |b| or a = 0 (Dekker).
template <class Real>
SB_INLINE Pair<Real> ordered_sum(Real a, Real b) {
  const Real sum = a + b;
  return {sum, (a - sum) + b};
}

template <class Real>
SB_INLINE Pair<Real> normal(Pair<Real> x) {
  return ordered_sum(x.value, x.error);
}

template <class Real>
SB_INLINE Pair<Real> pair_of(Pair<double> x) {
  return {splat<Real>(x.value), splat<Real>(x.error)};
}

// Exact for a power of two.
template <class Real>
SB_INLINE Pair<Real> scaled(Pair<Real> x, Real power) {
  return {x.value * power, x.error * power};
}

template <class Real>
SB_INLINE Pair<Real> operator+(Real a, Pair<Real> b) {
  const Pair<Real> sum = two_sum(a, b.value);
  return {sum.value, sum.error + b.error};
}

// a + b for |a| >= |b| or a = 0.
template <class Real>
SB_INLINE Pair<Real> ordered_sum(Real a, Pair<Real> b) {
  const Pair<Real> sum = ordered_sum(a, b.value);
  return {sum.value, sum.error + b.error};
}

template <class Real>
SB_INLINE Pair<Real> operator*(Real a, Pair<Real> b) {
  const Pair<Real> product = exact_product(a, b.value);
  return {product.value, mul_add(a, b.error, product.error)};
}

template <class Real>
SB_INLINE Pair<Real> operator*(Pair<Real> a, Pair<Real> b) {
  const Pair<Real> product = a.value * b;
  return {product.value, mul_add(a.error, b.value, product.error)};
}

template <class Real>
SB_INLINE Pair<Real> operator/(Pair<Real> a, Pair<Real> b) {
  const Real inverse = reciprocal(b.value), quotient = a.value * inverse;
  const Real remainder = cancelling_mul_add(-quotient, b.value, a.value) + a.error;  // Sterbenz
  return {quotient, mul_add(-quotient, b.error, remainder) * inverse};
}

}  // namespace sb
