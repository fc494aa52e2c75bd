// A function as polynomials on eight pieces of each binade of x + shift.
#pragma once

#include "arith/special/twofold.h"

namespace sb::special {

// The value and the slope at a piece's centre, as pairs, and then the higher coefficients.
constexpr int kPieceTerms = 15;

// Each coefficient has a row of its own, so that a warp's look-up meets few cache lines.
template <int Count>
struct Piecewise {
  double start, shift;
  double terms[kPieceTerms][Count];

  // The generator holds the polynomials to 2^-59.5, relatively, and these roundings add about as
  // much. Needs an x in the table's range; any other gives nonsense, but reads nothing outside it.
  inline Twofold operator()(Twofold x) const {
    const i64 first = bits_of(start + shift) >> 49;
    const i64 index = lesser(greater((bits_of(x.hi + shift) >> 49) - first, 0LL), Count - 1LL);
    const auto term = [&](int k) { return terms[k][index]; };
    const Twofold value = {term(0), term(1)}, slope = {term(2), term(3)};
    double higher[kPieceTerms - 4];
    SB_UNROLL
    for (int k = 4; k < kPieceTerms; ++k) higher[k - 4] = term(k);
    const Twofold t = x - (real_of((first + index) << 49 | i64(1) << 48) - shift);
    const Twofold step = product_of(slope.hi, t.hi), sum = ordered(value.hi, step.hi);
    const double curve = t.hi * polynomial(higher, t.hi);
    const double lost = (value.lo + sum.lo) + (step.lo + (slope.hi + 2 * curve) * t.lo);
    return ordered(sum.hi, lost + (slope.lo + curve) * t.hi);
  }
};

}  // namespace sb::special
