// Horner's rule, plainly and in pairs. tools/function_constants/polynomials.py follows these very
// steps to bound their roundings, so `error` covers the approximation and its evaluation.
#pragma once

#include "arith/functions/steps.h"

namespace sb {

// Coefficients start from the constant term.
template <int Terms>
struct RoughPolynomial {
  double error, high[Terms];

  template <class Real>
  SB_INLINE Real operator()(Real x) const {
    Real sum = splat<Real>(high[Terms - 1]);
    SB_UNROLL
    for (int i = Terms - 2; i >= 0; --i) sum = mul_add(sum, x, high[i]);
    return sum;
  }
};

// The first coefficients are pairs. The generator checks that each of those is at least twice what
// is added to it, which makes high - next exact (Sterbenz).
template <int Terms, int Pairs>
struct FinePolynomial {
  double error, high[Terms], low[Pairs];

  // Needs a normal pair.
  template <class Real>
  SB_INLINE Pair<Real> operator()(Pair<Real> x) const {
    Real sum = splat<Real>(high[Terms - 1]), rest = {};
    SB_UNROLL
    for (int i = Terms - 2; i >= Pairs; --i) sum = mul_add(sum, x.value, high[i]);
    SB_UNROLL
    for (int i = Pairs - 1; i >= 0; --i) {
      const Real next = mul_add(sum, x.value, high[i]);
      // Without an FMA, next is fl(high + fl(sum x)), and the error of that sum is exact (Dekker).
      const Real dropped = cancelling_mul_add(sum, x.value, high[i] - next);
      const Real lost = mul_add(sum, x.error, dropped + low[i]);
      rest = i == Pairs - 1 ? lost : mul_add(rest, x.value, lost);
      sum = next;
    }
    return {sum, rest};
  }
};

// A function's value and slope at a point, which one load fetches.
struct alignas(16) Tangent {
  double value, slope;
};

// read(index) for a double, or in each lane of a vector.
template <class Real, class Index, class Read>
SB_INLINE Real look_up(Index index, Read read) {
  if constexpr (sizeof(Real) == sizeof(double)) {
    return read(index);
  } else {
    Real found = {};
    SB_UNROLL
    for (unsigned i = 0; i < sizeof(Real) / sizeof(double); ++i) found[i] = read(index[i]);
    return found;
  }
}

// A polynomial in x - c for each centre c, where c + 2 runs over the numbers of five bits from 2.
// Each coefficient has a row of its own, so that a warp's look-up meets few cache lines.
template <int Terms, int Pairs, int Count>
struct PiecewisePolynomial {
  double error, limit, high[Terms][Count], low[Pairs][Count];

  // Needs 0 <= x <= limit, or NaN.
  template <class Real>
  SB_INLINE Pair<Real> operator()(Real x) const {
    const Real anchor = real_of(bits_of(x + 2) & kExponentBits) * 0x1p48;
    const Real centre = (x + anchor) - anchor, offset = x - centre;  // exact (Sterbenz)
    // Bounded as an integer, for NaN: NVRTC drops a second floating-point clamp after the caller's.
    const auto field = (bits_of(centre + 2) >> 48) & 0xff;
    const auto piece = field < Count ? field : decltype(field){};
    const auto of_piece = [&](const double* row) {
      return look_up<Real>(piece, [=](i64 index) { return row[index]; });
    };
    Real sum = of_piece(high[Terms - 1]), rest = {};
    SB_UNROLL
    for (int i = Terms - 2; i >= Pairs; --i) sum = mul_add(sum, offset, of_piece(high[i]));
    SB_UNROLL
    for (int i = Pairs - 1; i >= 0; --i) {
      const Pair<Real> next = of_piece(high[i]) + exact_product(sum, offset);
      rest = mul_add(rest, offset, next.error + of_piece(low[i]));
      sum = next.value;
    }
    return {sum, rest};
  }
};

}  // namespace sb
