// The exact route's accumulator (after Kulisch): 32-bit digits, each in a signed 64-bit word.
//
// The words are three counters (NaN, +infinity, -infinity) and then the digits, lowest first.
// Two accumulators merge by adding their words as plain integers, in any order. One deposit adds
// less than 2^32 to a word, so 2^30 of them fit between carries.
#pragma once

#include "arith/element.h"
#include "arith/tally.h"

namespace sb {

enum Counter : int { kNanCounter, kPlusCounter, kMinusCounter, kCounters };

constexpr i64 kDigitMask = 0xffffffff;

// The exponents that an accumulator spans; _plans.work.window derives them from the element
// types.
struct Window {
  i64 base;   // exponent of the lowest digit, a multiple of 32
  i64 words;  // counters included
};

// A sink has `base`, and add(first, pieces) to add each piece to its word.
struct PlainSink {
  i64* word;
  int base;

  template <int N>
  SB_INLINE void add(int first, const i64 (&pieces)[N]) const {
    // Volatile, or the words would be added as vectors, whose overlapping stores stall the CPU.
    volatile i64* words = word + first;
    SB_UNROLL
    for (int i = 0; i < N; ++i) words[i] = words[i] + pieces[i];
  }
};

template <class Sink>
SB_INLINE void count_special(Sink& sink, bool is_nan, bool negative) {
  const i64 one[1] = {1};
  sink.add(is_nan ? kNanCounter : negative ? kMinusCounter : kPlusCounter, one);
}

// Adds a mantissa of at most 32 Digits bits, which touches Digits + 1 words.
template <int Digits, class Sink>
SB_INLINE void deposit_mantissa(Sink& sink, u64 low, u64 high, int exponent, bool negative) {
  const int position = exponent - sink.base, shift = position & 31;
  const i64 sign = -i64(negative);
  const u64 digits[4] = {low & kDigitMask, low >> 32, high & kDigitMask, high >> 32};
  i64 pieces[Digits + 1];
  u64 spill = 0;
  SB_UNROLL
  for (int i = 0; i <= Digits; ++i) {
    const u64 shifted = i < Digits ? digits[i & 3] << shift | spill : spill;
    pieces[i] = (i64(shifted & kDigitMask) ^ sign) - sign;
    spill = shifted >> 32;
  }
  sink.add(kCounters + (position >> 5), pieces);
}

template <bool Wide = true, class Sink>
SB_INLINE void deposit(Sink& sink, const Dyadic& x) {
  if (x.special) return count_special(sink, x.is_nan(), x.negative);
  if (x.mantissa != 0) deposit_mantissa<Wide ? 2 : 1>(sink, x.mantissa, 0, x.exponent, x.negative);
}

template <bool Wide = true, class Sink>
SB_INLINE void deposit_product(Sink& sink, const Dyadic& x, const Dyadic& y) {
  const bool negative = x.negative != y.negative;
  if (x.special || y.special) {
    return count_special(sink, x.is_nan() || y.is_nan() || x.is_zero() || y.is_zero(), negative);
  }
  if (x.mantissa == 0 || y.mantissa == 0) return;
  const u128 product = Wide ? u128(x.mantissa) * y.mantissa : u128(x.mantissa * y.mantissa);
  deposit_mantissa<Wide ? 4 : 2>(sink, u64(product), u64(product >> 64), x.exponent + y.exponent,
                                 negative);
}

// The exact twin of Tally::add, for one term. Only kMoments uses `squares`.
template <bool Wide, class Sink>
SB_INLINE void deposit_term(int terms, Sink& sum, Sink& squares, Dyadic x, const Dyadic& y) {
  if (terms == kSquares || terms == kProducts) {
    return deposit_product<Wide>(sum, x, terms == kSquares ? x : y);
  }
  if (terms == kMagnitudes) x.negative = false;
  deposit<Wide>(sum, x);
  if (terms == kMoments) deposit_product<Wide>(squares, x, x);
}

// An accumulator that one thread owns. It tracks the digits in use, so that short sums do not pay
// for the whole window. The words are the caller's, and start as zeros.
struct FixedPoint {
  static constexpr int kNoDigit = 1 << 30;
  i64* word;
  int stride;
  int base;
  int words;
  int low, high;  // digits outside words [low, high] are zero
  bool negated;   // the value is minus what the digits say

  SB_INLINE FixedPoint(i64* storage, int word_stride, const Window& window)
      : word(storage),
        stride(word_stride),
        base(int(window.base)),
        words(int(window.words)),
        low(kNoDigit),
        high(0),
        negated(false) {}

  SB_INLINE i64& operator[](int i) const { return word[i * stride]; }
  SB_INLINE int exponent_of(int i) const { return base + 32 * (i - kCounters); }
  SB_INLINE bool is_zero() const { return low > high; }  // once carried
  SB_INLINE i64 signed_word(int i) const {
    return negated && i >= kCounters ? -(*this)[i] : (*this)[i];
  }
  SB_INLINE bool has_special() const {
    return ((*this)[kNanCounter] | (*this)[kPlusCounter] | (*this)[kMinusCounter]) != 0;
  }

  template <int N>
  SB_INLINE void add(int first, const i64 (&pieces)[N]) {
    const bool digits = N > 1;
    SB_UNROLL
    for (int i = 0; i < N; ++i) (*this)[first + i] += digits && negated ? -pieces[i] : pieces[i];
    if (digits) low = lesser(low, first), high = greater(high, first + N - 1);
  }

  // Call after the words were written by other means.
  SB_INLINE void rescan() {
    low = kCounters, high = words - 1;
    trim();
  }

  // Leaves digits in [0, 2^32) with the sign in `negated`, and nonzero digits at low and high.
  SB_INLINE void carry() {
    i64 over = ripple(1);
    if (over < 0) {
      over = ripple(-1) - over;
      negated = !negated;
    }
    if (over != 0) (*this)[++high] = over;
    trim();
  }

  SB_INLINE void clear() {
    for (int i = 0; i < kCounters; ++i) (*this)[i] = 0;
    SB_NO_UNROLL
    for (int i = low; i <= high; ++i) (*this)[i] = 0;
    low = kNoDigit, high = 0, negated = false;
  }

 private:
  SB_INLINE i64 ripple(i64 sign) {
    i64 over = 0;
    SB_NO_UNROLL
    for (int i = low; i <= high; ++i) {
      over += sign * (*this)[i];
      (*this)[i] = over & kDigitMask;
      over >>= 32;
    }
    return over;
  }

  SB_INLINE void trim() {
    while (low <= high && (*this)[high] == 0) --high;
    while (low <= high && (*this)[low] == 0) ++low;
    if (low > high) low = kNoDigit, high = 0;
  }
};

}  // namespace sb
