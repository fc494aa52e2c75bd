// A function as polynomials on eight pieces of each binade of x + shift.
#pragma once

#include "arith/special/twofold.h"

namespace sb::special {

struct Piece {
  Twofold value, slope;  // at the centre
  double higher[11];
};

template <int Count>
struct Piecewise {
  double start, shift;
  Piece pieces[Count];

  // The generator holds the polynomials to 2^-59.5, relatively, and these roundings add about as
  // much. Needs an x in the table's range; any other gives nonsense, but reads nothing outside it.
  inline Twofold operator()(Twofold x) const {
    const i64 first = bits_of(start + shift) >> 49;
    const i64 index = lesser(greater((bits_of(x.hi + shift) >> 49) - first, 0LL), Count - 1LL);
    const Piece& piece = pieces[index];
    const Twofold t = x - (real_of((first + index) << 49 | i64(1) << 48) - shift);
    const Twofold step = product_of(piece.slope.hi, t.hi), sum = ordered(piece.value.hi, step.hi);
    const double curve = t.hi * polynomial(piece.higher, t.hi);
    const double lost = (piece.value.lo + sum.lo) + (step.lo + (piece.slope.hi + 2 * curve) * t.lo);
    return ordered(sum.hi, lost + (piece.slope.lo + curve) * t.hi);
  }
};

}  // namespace sb::special
