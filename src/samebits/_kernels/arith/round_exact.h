// Rounds exact values, their quotients and their square roots, in integer arithmetic alone.
#pragma once

#include "arith/fixed_point.h"

namespace sb {

// (-1)^negative (mantissa + f) 2^exponent in a float type, where 0 <= f < 1 and sticky says f > 0.
// Needs a nonzero mantissa, of at least 55 bits if sticky.
SB_INLINE u64 round_scaled(int type, u128 mantissa, int exponent, bool sticky, bool negative) {
  const FloatFormat format(type);
  const u64 upper = u64(mantissa >> 64);
  const int zeros = upper != 0 ? leading_zeros(upper) : 64 + leading_zeros(u64(mantissa));
  mantissa <<= zeros;
  const int top = exponent + 127 - zeros;
  const int binade = greater(top, format.min_exponent());
  const int kept_bits = format.precision - (binade - top);
  if (top > format.max_exponent) return format.sign(negative) | format.infinity();
  if (kept_bits < 0) return format.sign(negative);
  const u64 leading = u64(mantissa >> 64);
  const u64 kept = leading >> 1 >> (63 - kept_bits);
  const u64 dropped = leading << kept_bits | u64(sticky || u64(mantissa) != 0);
  const bool up = (dropped | (kept & 1)) > u64(1) << 63;
  // The leading bit of `kept`, and any carry from rounding up, add into the exponent field.
  const u64 field = u64(binade - format.min_exponent()) << (format.precision - 1);
  return format.sign(negative) | (field + kept + up);
}

// The leading bits of a positive number: (word + f) 2^exponent, with f as above.
// Truncating and then dividing, or taking a root, has the same floor as doing it exactly.
struct Leading {
  u64 word[4];  // highest first; starts with at least 225 bits
  int exponent;
  bool sticky;

  SB_INLINE explicit Leading(const Dyadic& x) {
    const int zeros = leading_zeros(x.mantissa);
    word[0] = x.mantissa << zeros, word[1] = word[2] = word[3] = 0;
    exponent = x.exponent - zeros - 192, sticky = false;
  }

  // Needs x carried and nonzero.
  SB_INLINE explicit Leading(const FixedPoint& x) {
    const auto digit = [&](int i) { return i >= x.low ? u64(x[i]) : 0; };
    SB_UNROLL
    for (int i = 0; i < 4; ++i) word[i] = digit(x.high - 2 * i) << 32 | digit(x.high - 2 * i - 1);
    exponent = x.exponent_of(x.high - 7), sticky = x.low < x.high - 7;
  }

  // All divisors together may have up to 100 bits, which leaves the 124 that round_root needs.
  SB_INLINE void divide(const Dyadic& divisor) {
    u64 remainder = 0;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const u64 digit = divide_wide(remainder, word[i], divisor.mantissa);
      remainder = word[i] - digit * divisor.mantissa;
      word[i] = digit;
    }
    exponent -= divisor.exponent, sticky |= remainder != 0;
  }

  SB_INLINE u64 round(int type, bool negative) {
    const u128 mantissa = shorten();
    return round_scaled(type, mantissa, exponent, sticky, negative);
  }

  SB_INLINE u64 round_root(int type) {
    const u128 square = shorten();
    // From 52 good bits, one Newton step lands on the floor of the root or just above it.
    u64 r = u64(root(double(u64(square >> 64))) * 0x1p32);
    r = (r + divide_wide(u64(square >> 64), u64(square), r)) / 2;
    while (u128(r) * r > square) --r;
    return round_scaled(type, r, exponent / 2, sticky || u128(r) * r != square, false);
  }

 private:
  // Needs high < divisor.
  static SB_COLD u64 divide_wide(u64 high, u64 low, u64 divisor) {
    return u64((u128(high) << 64 | low) / divisor);
  }

  // Cuts the mantissa to 123 or 124 bits, with an even exponent.
  SB_INLINE u128 shorten() {
    SB_NO_UNROLL
    while (true) {
      const u64 above = word[1] << 4 | word[2] >> 60;
      int shift = (word[0] | word[1] >> 60) != 0 ? 60 : above != 0 ? 64 - leading_zeros(above) : 0;
      shift = shift != 0 ? lesser(shift, 60) : exponent & 1;
      if (shift == 0) return u128(word[2]) << 64 | word[3];
      sticky |= word[3] << (64 - shift) != 0;
      SB_UNROLL
      for (int i = 3; i > 0; --i) word[i] = word[i] >> shift | word[i - 1] << (64 - shift);
      word[0] >>= shift, exponent += shift;
    }
  }
};

// The value rounded once, or wrapped if the type is an integer. x keeps its value.
SB_INLINE u64 round_sum(int type, FixedPoint& x) {
  const FloatFormat format(type);
  if (x.has_special()) {
    const bool plus = x[kPlusCounter] != 0, minus = x[kMinusCounter] != 0;
    if (x[kNanCounter] != 0 || (plus && minus)) return format.nan();
    return format.sign(minus) | format.infinity();
  }
  x.carry();
  if (x.is_zero()) return 0;
  if (type == kBool) return 1;
  if (!is_float(type)) {  // the window of integer terms starts at 2^0
    const u64 wrapped = u64(x[kCounters + 1]) << 32 | u64(x[kCounters]);
    return x.negated ? 0 - wrapped : wrapped;
  }
  const auto digit = [&](int i) { return i >= x.low ? u64(x[i]) : 0; };
  const u128 mantissa = u128(x[x.high]) << 64 | digit(x.high - 1) << 32 | digit(x.high - 2);
  return round_scaled(type, mantissa, x.exponent_of(x.high - 2), x.low < x.high - 2, x.negated);
}

// squares <- count squares - sum^2. Needs both carried, and squares.base = 2 sum.base.
SB_INLINE void subtract_squared_sum(FixedPoint& squares, const FixedPoint& sum, u64 count) {
  if (squares.is_zero()) return;
  u128 over = 0;
  SB_NO_UNROLL
  for (int i = squares.low; i <= squares.high || over != 0; ++i) {
    over += u128(squares[i]) * count;
    squares[i] = i64(over) & kDigitMask;
    over >>= 32;
    squares.high = greater(squares.high, i);
  }
  SB_NO_UNROLL
  for (int i = sum.low; i <= sum.high; ++i) {
    if (sum[i] == 0) continue;
    SB_NO_UNROLL
    for (int j = i; j <= sum.high; ++j) {
      const u64 product = u64(sum[i]) * u64(sum[j]);
      const i64 times = i == j ? -1 : -2;
      const i64 pieces[2] = {times * i64(product & kDigitMask), times * i64(product >> 32)};
      squares.add(i + j - kCounters, pieces);
    }
  }
  squares.carry();
}

// The exact twin of Tally::conclude and settle.
SB_INLINE u64 round_result(const Formula& formula, FixedPoint& sum, FixedPoint& squares) {
  const int type = int(formula.type);
  const bool moments = formula.finish == kVariance || formula.finish == kDeviation;
  const bool divides = moments || formula.finish == kMean;
  if ((divides && formula.divisor == 0) || (moments && sum.has_special())) {
    return FloatFormat(type).nan();
  }
  if (formula.finish == kSum || sum.has_special()) return round_sum(type, sum);
  sum.carry();
  if (moments) {
    squares.carry();
    subtract_squared_sum(squares, sum, u64(formula.count));
  }
  const FixedPoint numerator = moments ? squares : sum;
  if (numerator.is_zero()) return 0;
  Leading value(numerator);
  if (moments) value.divide(decode(kUint64, u64(formula.count)));
  if (divides) value.divide(decode(kFloat64, u64(bits_of(formula.divisor))));
  if (formula.finish == kRoot || formula.finish == kDeviation) return value.round_root(type);
  return value.round(type, numerator.negated);
}

// A fresh estimate from the five leading digits. Needs x carried, and terms that are float64s.
SB_INLINE Estimate<double> estimate_of(const FixedPoint& x) {
  // In two steps, because 2^exponent alone may be out of range. Exact, or infinite.
  const auto scaled = [&](double digit, int i) {
    const int exponent = x.exponent_of(i);
    return digit * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
  };
  Estimate<double> estimate{};
  const int last = greater(x.low, x.high - 4);
  SB_NO_UNROLL
  for (int i = x.high; i >= last; --i) estimate.add(scaled(double(x.signed_word(i)), i));
  if (x.low < last) estimate.slack += scaled(1, last);
  return estimate;
}

// The same for any sum. hi is an infinity or NaN only if a term is; a finite sum whose leading
// digits float64 cannot hold gets infinite slack.
SB_INLINE Estimate<double> estimate_of_any(FixedPoint& x) {
  if (x.has_special()) return {real_of(i64(round_sum(kFloat64, x))), 0, 0};
  x.carry();
  if (x.is_zero()) return {};
  const bool fits =
      x.exponent_of(greater(x.low, x.high - 4)) >= -1056 && x.exponent_of(x.high) <= 960;
  return fits ? estimate_of(x) : Estimate<double>{0, 0, real_of(kExponentBits)};
}

}  // namespace sb
