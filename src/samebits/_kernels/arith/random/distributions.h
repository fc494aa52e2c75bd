// The distributions that fill an array, each built from the parameters of one element.
//
// `variates` turns a pair of words into a pair of standard values, and `finish` one of those into
// the element's bits. Where `is_rare`, that result is void, and `slowly` gives the right one for
// member k of the pair, from word(k, attempt).
#pragma once

#include "arith/random/variates.h"
#include "arith/settle.h"

namespace sb {

struct Parameter {
  int type;
  u64 bits;

  SB_INLINE double real() const { return to_nearest_double(type, bits); }
  SB_INLINE __int128 integer() const {
    return is_signed_integer(type) ? __int128(to_integer(type, bits)) : __int128(bits);
  }
};

// The bits of x, rounded to `type`: float32 or narrower for a float, and float64 for a double.
SB_INLINE u32 rounded_bits(int type, float x) {
  const u32 bits = bit_cast<u32>(x);
  if (type == kFloat32) return bits;
  if (type == kBfloat16) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  // As in NarrowGrid, the anchor's last place is float16's spacing at x.
  const float size = bit_cast<float>(lesser(bits & 0x7fffffff, 0x47800000u));  // at most 2^16
  const u32 binade = greater(bit_cast<u32>(size) & 0x7f800000, 0x38800000u);   // at least 2^-14
  const u32 anchor = binade + (13 << 23);
  const u32 steps = bit_cast<u32>(size + bit_cast<float>(anchor)) - anchor;
  return (((binade - 0x38800000) >> 13) + steps) | (bits >> 16 & 0x8000);
}
SB_INLINE u64 rounded_bits(int, double x) { return u64(bits_of(x)); }

template <class Real>
struct Uniform {
  using Word = typename Working<Real>::Word;
  using Variate = Real;
  Real low, width, greatest;
  bool valid;

  SB_INLINE Uniform(int type, Parameter first, Parameter second, bool) {
    if (sizeof(Real) == 8) type = kFloat64;
    const u64 high_bits = round_double(type, second.real());
    const Real high = Real(to_double(type, high_bits));
    low = Real(to_double(type, round_double(type, first.real())));
    width = high - low;
    valid = is_finite(width) && (low < high || first.real() == second.real());
    const u64 below = high > 0 ? high_bits - 1 : (high_bits | FloatFormat(type).sign(true)) + 1;
    greatest = low < high ? Real(to_double(type, below)) : low;
  }

  SB_INLINE static Two<Real> variates(Word a, Word b) {
    return {Variates<Real>::uniform(a), Variates<Real>::uniform(b)};
  }
  SB_INLINE Word finish(int type, Real u) const {
    return rounded_bits(type, lesser(fused(width, u, low), greatest));
  }
  SB_INLINE bool is_rare(Word, Word) const { return false; }
  template <class Words>
  SB_INLINE Word slowly(int, int, Words) const {
    return 0;
  }
};

template <class Real>
struct Normal {
  using Word = typename Working<Real>::Word;
  using Variate = Real;
  Real loc, scale;
  bool valid;

  SB_INLINE Normal(int, Parameter first, Parameter second, bool)
      : loc(Real(first.real())), scale(Real(second.real())), valid(!(second.real() < 0)) {}

  SB_INLINE static Two<Real> variates(Word a, Word b) { return Variates<Real>::normals(a, b); }
  SB_INLINE Word finish(int type, Real z) const {
    const Real x = fused(scale, z, loc);
    return x != x ? Word(FloatFormat(type).nan()) : rounded_bits(type, x);
  }
  SB_INLINE bool is_rare(Word first_of_pair, Word) const {
    return Variates<Real>::is_in_tail(first_of_pair);
  }
  template <class Words>
  SB_INLINE Word slowly(int type, int k, Words word) const {
    int attempt = 0;
    Word a;
    while (Variates<Real>::is_in_tail(a = word(0, attempt))) ++attempt;
    const Real shift = Real(attempt * Working<Real>::kFraction);
    const Two<Real> z = Variates<Real>::normals(a, word(1, 0), shift);
    return finish(type, k == 0 ? z.first : z.second);
  }
};

// Every try succeeds with probability over 2/3, so all of them fail for under one element in 2^200.
constexpr int kMostTries = 128;

SB_INLINE bool is_size(double x) { return x >= 0 && is_finite(x); }

// The ends of the open supports. The least is normal, as JAX and CuPy take subnormals for zero;
// float16's are safe, since they compute with it in float32.
SB_INLINE double least_draw(int type) {
  return type == kFloat64 ? 0x1p-1022 : type == kFloat16 ? 0x1p-24 : 0x1p-126;
}
SB_INLINE double below_one(int type) { return 1 - power_of_two(-FloatFormat(type).precision); }
SB_INLINE double greatest_draw(int type) {
  return 2 * below_one(type) * power_of_two(FloatFormat(type).max_exponent);
}

template <class Real>
struct Exponential {
  using Word = typename Working<Real>::Word;
  using Variate = Real;
  Real scale, least, greatest;
  bool valid;

  SB_INLINE Exponential(int type, Parameter first, Parameter, bool)
      : scale(Real(first.real())),
        least(first.real() > 0 ? Real(least_draw(type)) : 0),
        greatest(Real(greatest_draw(type))),
        valid(is_size(first.real())) {}

  SB_INLINE static Real variate(Word a, Real shift = 0) {
    return Variates<Real>::squared_radius(a, shift) / 2;
  }
  SB_INLINE static Two<Real> variates(Word a, Word b) { return {variate(a), variate(b)}; }
  SB_INLINE Word finish(int type, Real e) const {
    return rounded_bits(type, lesser(greater(scale * e, least), greatest));
  }
  SB_INLINE bool is_rare(Word, Word own) const { return Variates<Real>::is_in_tail(own); }
  template <class Words>
  SB_INLINE Word slowly(int type, int k, Words word) const {
    int attempt = 0;
    Word a;
    while (Variates<Real>::is_in_tail(a = word(k, attempt)) && attempt < kMostTries) ++attempt;
    return finish(type, variate(a, Real(attempt * Working<Real>::kFraction)));
  }
};

// A uniform integer below `count`, from word(attempt), by Lemire's method ("Fast random integer
// generation in an interval", 2019): the rejected words leave equally many for each result.
template <class Words>
SB_INLINE u64 integer_below(u64 count, Words word) {
  SB_NO_UNROLL
  for (int attempt = 0;; ++attempt) {
    const u128 product = u128(word(attempt)) * count;
    if (u64(product) >= count || u64(product) >= (0 - count) % count) return u64(product >> 64);
  }
}

struct Integers {
  using Word = u64;
  using Variate = u64;
  u64 low, count, rejected;  // a count of 0 stands for 2^64
  bool valid;

  SB_INLINE Integers(int type, Parameter first, Parameter second, bool endpoint) {
    const int width = type == kBool ? 1 : 8 * size_of(type) - is_signed_integer(type);
    const __int128 least = first.integer(), most = second.integer() - !endpoint;
    const __int128 limit = __int128(1) << width;
    valid = least >= (is_signed_integer(type) ? -limit : 0) && least <= most && most < limit;
    low = u64(least);
    count = valid ? u64(most - least) + 1 : 1;
    rejected = count == 0 ? 0 : (0 - count) % count;
  }

  SB_INLINE static Two<u64> variates(u64 a, u64 b) { return {a, b}; }
  SB_INLINE u64 finish(int, u64 r) const {
    return low + (count == 0 ? r : u64(u128(r) * count >> 64));
  }
  SB_INLINE bool is_rare(u64, u64 r) const { return r * count < rejected; }
  template <class Words>
  SB_INLINE u64 slowly(int, int k, Words word) const {
    return low + integer_below(count, [&](int attempt) { return word(k, attempt); });
  }
};

// Whether U < p, where the words of successive attempts are the digits of U in base 2^32. So the
// probability is exactly p. Every step is exact.
struct Bernoulli {
  using Word = u32;
  using Variate = u32;
  double p;
  u32 digit;  // the first of p, with 1 written as 0.fff...
  bool valid;

  SB_INLINE Bernoulli(int, Parameter first, Parameter, bool) : p(first.real()) {
    valid = p >= 0 && p <= 1;
    if (!valid) p = 0;
    digit = u32(lesser(p * 0x1p32, 0x1p32 - 1));
  }

  SB_INLINE static Two<u32> variates(u32 a, u32 b) { return {a, b}; }
  SB_INLINE u32 finish(int, u32 r) const { return r < digit; }
  SB_INLINE bool is_rare(u32, u32 r) const { return r == digit; }
  template <class Words>
  SB_INLINE u32 slowly(int, int k, Words word) const {
    double rest = p;
    SB_NO_UNROLL
    for (int attempt = 0; rest > 0 && rest < 1; ++attempt) rest = rest * 0x1p32 - word(k, attempt);
    return rest >= 1;
  }
};

}  // namespace sb
