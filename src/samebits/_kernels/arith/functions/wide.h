// The last stage's numbers: floating point with 256 bits, in integer arithmetic.
//
// With w = 2^-254, a product is within w of the truth and a sum within w (|a| + |b|), absolutely.
// Both are exact if the result, and the operands once aligned, fit in 255 bits.
#pragma once

#include "arith/round_exact.h"

namespace sb {

// (-1)^negative 0.word 2^exponent. Unless the number is zero, the first bit is set.
struct Wide {
  static constexpr int kFar = 1 << 20;  // the exponent of infinity, and minus that of zero

  u64 word[4];  // highest first
  int exponent;
  bool negative;

  SB_INLINE bool is_zero() const { return word[0] == 0; }
  SB_INLINE bool is_infinite() const { return exponent >= kFar; }
  SB_INLINE Wide with_sign(bool minus) const {
    return {{word[0], word[1], word[2], word[3]}, exponent, minus};
  }
  SB_INLINE Wide operator-() const { return with_sign(!negative); }
  SB_INLINE Wide times_two_to(int power) const {
    return {{word[0], word[1], word[2], word[3]}, exponent + power, negative};
  }

  // The number itself if it is below 2^power, and otherwise one of at least half that.
  SB_INLINE Wide capped(int power) const { return times_two_to(lesser(power - exponent, 0)); }

  // To within 2 u. Needs a number below 2^1000; one below 2^-900 just stays tiny.
  SB_INLINE double roughly() const {
    const double size = double(word[0]) * power_of_two(greater(exponent, -900) - 64);
    return negative ? -size : size;
  }
};

SB_COLD u64 round_wide(int type, Wide x) {
  if (x.is_zero()) return FloatFormat(type).sign(x.negative);
  const u128 mantissa = u128(x.word[0]) << 64 | x.word[1];
  return round_scaled(type, mantissa, x.exponent - 128, (x.word[2] | x.word[3]) != 0, x.negative);
}

// Infinity becomes a number so large that every function has reached its limit there.
SB_INLINE Wide wide_of(const Dyadic& x) {
  if (x.special) return {{u64(1) << 63}, Wide::kFar, x.negative};
  if (x.mantissa == 0) return {{}, -Wide::kFar, x.negative};
  const int zeros = leading_zeros(x.mantissa);
  return {{x.mantissa << zeros}, x.exponent + 64 - zeros, x.negative};
}
SB_INLINE Wide wide_of(int n) { return wide_of(Dyadic{u64(n < 0 ? -n : n), 0, n < 0, false}); }
SB_COLD Wide wide_of(double x) { return wide_of(decode(kFloat64, u64(bits_of(x)))); }

// The top 64 bits of (high, low) << shift, for a shift below 64.
SB_INLINE u64 shifted_in(u64 high, u64 low, int shift) {
  return high << shift | low >> 1 >> (63 - shift);
}

// Restores the first bit.
SB_INLINE Wide normalised(Wide x) {
  u64(&w)[4] = x.word;
  if ((w[0] | w[1] | w[2] | w[3]) == 0) return wide_of(0);
  SB_NO_UNROLL
  for (; w[0] == 0; x.exponent -= 64) w[0] = w[1], w[1] = w[2], w[2] = w[3], w[3] = 0;
  const int zeros = leading_zeros(w[0]);
  SB_UNROLL
  for (int i = 0; i < 4; ++i) w[i] = shifted_in(w[i], i < 3 ? w[i + 1] : 0, zeros);
  x.exponent -= zeros;
  return x;
}

SB_COLD Wide operator*(Wide a, Wide b) {
  u64 product[8] = {};
  SB_UNROLL
  for (int j = 3; j >= 0; --j) {
    if (b.word[j] == 0) continue;  // most second factors are short
    u64 carry = 0;
    SB_UNROLL
    for (int i = 3; i >= 0; --i) {
      const u128 sum = u128(a.word[i]) * b.word[j] + product[i + j + 1] + carry;
      product[i + j + 1] = u64(sum), carry = u64(sum >> 64);
    }
    product[j] = carry;
  }
  return normalised({{product[0], product[1], product[2], product[3]},
                     a.exponent + b.exponent,
                     a.negative != b.negative});
}

SB_COLD Wide operator+(Wide first, Wide second) {
  const bool in_order = first.exponent >= second.exponent;
  Wide a = in_order ? first : second, b = in_order ? second : first;
  int gap = a.exponent - b.exponent;
  if (gap >= 256) return a;
  u64(&w)[4] = b.word;
  SB_NO_UNROLL
  for (; gap >= 64; gap -= 64) w[3] = w[2], w[2] = w[1], w[1] = w[0], w[0] = 0;
  SB_UNROLL
  for (int i = 3; i >= 0; --i) w[i] = w[i] >> gap | (i > 0 ? w[i - 1] << 1 << (63 - gap) : 0);

  const bool subtracts = a.negative != b.negative;
  u64 carry = subtracts;
  SB_UNROLL
  for (int i = 3; i >= 0; --i) {
    const u128 sum = u128(a.word[i]) + (subtracts ? ~w[i] : w[i]) + carry;
    a.word[i] = u64(sum), carry = u64(sum >> 64);
  }
  if (subtracts && carry == 0) {
    bool all_zero = true;
    SB_UNROLL
    for (int i = 3; i >= 0; --i) a.word[i] = ~a.word[i] + all_zero, all_zero &= a.word[i] == 0;
    a.negative = b.negative;
  } else if (!subtracts && carry != 0) {
    SB_UNROLL
    for (int i = 3; i >= 0; --i) a.word[i] = shifted_in(i > 0 ? a.word[i - 1] : 1, a.word[i], 63);
    ++a.exponent;
  }
  return normalised(a);
}

SB_INLINE Wide operator-(const Wide& a, const Wide& b) { return a + -b; }

// Within 6 w: three Newton steps square the error 2^-50 away, and the last adds 5 w of its own.
SB_COLD Wide operator/(Wide a, Wide b) {
  const Wide unit = b.times_two_to(-b.exponent);
  Wide inverse = wide_of(1 / unit.roughly());
  SB_NO_UNROLL
  for (int i = 0; i < 3; ++i) inverse = (wide_of(2) - unit * inverse) * inverse;
  return (a * inverse).times_two_to(-b.exponent);
}

// Term n of a series is term n - 1 times z (above + above_step n) / below(n), where below(n) is
// below + below_step n + below_curve n^2.
struct TermRatio {
  int above, above_step, below, below_step, below_curve;
};

// The series from the term 1 until the terms vanish, over one common denominator.
// For N terms, the absolute error is under (5 N + 8) w times the sum of their magnitudes.
// Needs the ratio to be under 1/2 by then.
SB_COLD Wide sum_series(Wide z, TermRatio ratio) {
  Wide term = wide_of(1), sum = term, denominator = term;
  SB_NO_UNROLL
  for (int n = 1; term.exponent > sum.exponent - 256; ++n) {
    const Wide below = wide_of(ratio.below + (ratio.below_step + ratio.below_curve * n) * n);
    term = term * z;
    if (ratio.above_step != 0) term = term * wide_of(ratio.above + ratio.above_step * n);
    sum = sum * below + term;
    denominator = denominator * below;
  }
  return sum / denominator;
}

// Below 2^-80, x + O(x^2) differs from x by less than its 64th bit, but x may be a
// tie of a narrower type. Only the direction of that difference matters.
SB_INLINE bool is_tiny(const Wide& x) { return x.exponent <= -80; }
SB_INLINE Wide nudged(const Wide& x, bool down) { return x + x.with_sign(down).times_two_to(-240); }

}  // namespace sb
