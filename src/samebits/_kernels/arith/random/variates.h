// Standard uniform and normal variates from random words, in float or double.
// These formulas are frozen; docs/random.md states them with the same symbols.
// Every number in them is zero, or between 2^-400 and 2^400 in size.
#pragma once

#include "arith/random/philox.h"

namespace sb {

template <class Real>
struct Working;

// With kTerms terms, each series below is cut off at under half a last place.
template <>
struct Working<float> {
  using Word = u32;
  static constexpr int kFraction = 23, kTerms = 4;
};

template <>
struct Working<double> {
  using Word = u64;
  static constexpr int kFraction = 52, kTerms = 9;
};

// 1 / (2 j + 1) for atanh, and (-1)^j / (2 j + Odd)! for sin and cos. Each divisor is exact.
template <class Real>
struct AtanhTerm {
  static constexpr Real of(int j) { return Real(1) / Real(2 * j + 1); }
};

template <class Real, int Odd>
struct CircularTerm {
  static constexpr Real of(int j) {
    u64 factorial = 1;
    for (int i = 2; i <= 2 * j + Odd; ++i) factorial *= i;
    return Real(j % 2 ? -1 : 1) / Real(factorial);
  }
};

// c(1) + c(2) q + c(3) q^2 + ..., by Horner's rule.
template <class Term, int J = 1, class Real>
SB_INLINE Real series(Real q) {
  constexpr Real coefficient = Term::of(J);
  if constexpr (J == Working<Real>::kTerms) {
    return coefficient;
  } else {
    return moderate_fused(series<Term, J + 1>(q), q, coefficient);
  }
}

// Integers become floats through their bits, as AVX2 converts neither unsigned nor 64-bit ones.
template <class Real>
struct Variates {
  using Word = typename Working<Real>::Word;
  static constexpr int kBits = 8 * sizeof(Word), kFraction = Working<Real>::kFraction;
  static constexpr Word kLeading = Word(1) << kFraction, kSign = Word(1) << (kBits - 1);
  static constexpr Real kLastPlace = Real(1) / Real(kLeading);

  SB_INLINE static Word bits(Real x) { return bit_cast<Word>(x); }
  SB_INLINE static Real real(Word x) { return bit_cast<Real>(x); }

  // The leading kFraction bits, as a number in [0, 1).
  SB_INLINE static Real fraction(Word a) { return real(bits(1) | a >> (kBits - kFraction)) - 1; }

  // The leading kFraction + 1 bits, as a number in [0, 1). Exact.
  SB_INLINE static Real uniform(Word a) {
    if constexpr (kBits == 32) return Real(int(a >> 8)) * (kLastPlace / 2);
#if defined(__AVX2__) && !defined(__AVX512DQ__)
    return fraction(a) + real(bits(kLastPlace / 2) & (0 - (a >> 11 & 1)));
#else
    return Real(i64(a >> 11)) * (kLastPlace / 2);
#endif
  }

  // Such a word puts u below 2^-kFraction, where it has few bits left. A new word then gives
  // 2^kFraction u, as often as needed, so the tails have no end.
  SB_INLINE static bool is_in_tail(Word a) { return a >> (kBits - kFraction) == 0; }

  // -2 log u for u = (a + 1/2) 2^-(kBits + shift). Needs a word that is not in the tail.
  // u is kept as h + l, so that log u keeps its relative accuracy next to u = 1.
  SB_INLINE static Real squared_radius(Word a, Real shift) {
    const Real h = fraction(a), l = fraction(a << kFraction | kLeading / 2) * kLastPlace;
    const Word k = (bits(Real(181) / 256) + (kLeading - 1) - bits(h + l)) >> kFraction;
    const Real scale = real(bits(1) + (k << kFraction));
    const Real f = moderate_fused(l, scale, moderate_fused(h, scale, Real(-1)));
    const Real s = f / (2 + f), q = s * s;
    const Real half_log = moderate_fused(s * q, series<AtanhTerm<Real>>(q), s);
    const Real halvings = real(bits(Real(kLeading)) | k) - (Real(kLeading) - shift);
    return moderate_fused(halvings, Real(0x1.62e42fefa39efp0), -4 * half_log);  // 2 log 2
  }

  // Box and Muller's pair. Three bits of b choose an octant, and the others an angle within it.
  SB_INLINE static Two<Real> normals(Word a, Word b, Real shift = 0) {
    const Word rest = b << 3 | 4;
    const Real t = moderate_fused(fraction(rest << kFraction), kLastPlace, fraction(rest));
    const Real angle = t * Real(0x1.921fb54442d18p-1), q = angle * angle;  // pi / 4
    const Real r = root(squared_radius(a, shift));
    const Word x = bits(r * moderate_fused(q, series<CircularTerm<Real, 0>>(q), Real(1)));
    const Word y = bits(r * moderate_fused(angle * q, series<CircularTerm<Real, 1>>(q), angle));
#if SB_HAS_FMA
    const bool swapped = (b & kSign >> 2) != 0;
    return {real((swapped ? y : x) | (b & kSign)), real((swapped ? x : y) | (b << 1 & kSign))};
#else
    // SSE2 cannot compare 64-bit words, and the loop over these must be vectorised.
    const Word swap = (x ^ y) & (0 - (b >> (kBits - 3) & 1));
    return {real((x ^ swap) | (b & kSign)), real((y ^ swap) | (b << 1 & kSign))};
#endif
  }
};

}  // namespace sb
