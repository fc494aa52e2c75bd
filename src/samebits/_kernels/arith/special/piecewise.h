// A function as polynomials on eight pieces of each binade of x + shift.
#pragma once

#include "arith/special/twofold.h"

namespace sb::special {

// The value and the slope at a piece's centre, as pairs, and then the higher coefficients.
constexpr int kPieceTerms = 15;

// At this degree, the generator holds the tables that estimates use to 2^-37.5, relatively.
constexpr int kRoughDegree = 9;
constexpr double kRoughPieceError = 0x1p-37;

// Each coefficient has a row of its own, so that a warp's look-up meets few cache lines.
template <int Count>
struct Piecewise {
  double start, shift;
  double terms[kPieceTerms][Count];

  // Pieces are numbered by the bits of x + shift down to the third of its fraction.
  SB_INLINE int first() const { return int(bits_of(start + shift) >> 49); }
  SB_INLINE int index_of(double x) const {
    return lesser(greater(int(bits_of(x + shift) >> 49) - first(), 0), Count - 1);
  }
  SB_INLINE double centre_of(int index) const {
    return real_of(i64(first() + index) << 49 | i64(1) << 48) - shift;
  }

  // The generator holds the polynomials to 2^-59.5, relatively, and these roundings add about as
  // much. Needs an x in the table's range; any other gives nonsense, but reads nothing outside it.
  inline Twofold operator()(Twofold x) const {
    const int index = index_of(x.hi);
    const auto term = [&](int k) { return terms[k][index]; };
    const Twofold value = {term(0), term(1)}, slope = {term(2), term(3)};
    double higher[kPieceTerms - 4];
    SB_UNROLL
    for (int k = 4; k < kPieceTerms; ++k) higher[k - 4] = term(k);
    const Twofold t = x - centre_of(index);
    const Twofold step = product_of(slope.hi, t.hi), sum = ordered(value.hi, step.hi);
    const double curve = t.hi * polynomial(higher, t.hi);
    const double lost = (value.lo + sum.lo) + (step.lo + (slope.hi + 2 * curve) * t.lo);
    return ordered(sum.hi, lost + (slope.lo + curve) * t.hi);
  }

  // Within kRoughPieceError, for the same x.
  SB_INLINE double rough(double x) const {
    const int index = index_of(x);
    const double t = x - centre_of(index);
    double sum = terms[kRoughDegree + 2][index];
    SB_UNROLL
    for (int k = kRoughDegree - 1; k >= 0; --k) sum = fused(sum, t, terms[k + lesser(k, 2)][index]);
    return sum;
  }
};

}  // namespace sb::special
