// Exponentials and logarithms to about 2^-68, from tables (Tang, 1989 and 1990).
#pragma once

#include "arith/special/constants.h"

namespace sb::special {

// Past this, e^x times any double is zero or infinite.
constexpr double kExponentLimit = 1460;

// ln x, within 2^-74 absolutely and 2^-68 relatively. Needs a finite x > 0.
SB_COLD Twofold log_of(double x) {
  constexpr i64 kStart = 0x3fe6b00000000000;  // 90.75 / 128
  const bool subnormal = x < 0x1p-1022;
  const i64 offset = bits_of(subnormal ? x * 0x1p64 : x) - kStart;
  const double e = double((offset >> 52) - (subnormal ? 64 : 0));
  const double m = real_of((offset & ((i64(1) << 52) - 1)) + kStart);
  const double* node = kLogNodes[lesser(int(m * 128 - 90.5), 90)];
  const Twofold near_one = product_of(m, node[0]);
  const double r = near_one.hi - 1;  // exact; with near_one.lo, it is what the node leaves
  const Twofold square = product_of(r, r), head = ordered(r, -0.5 * square.hi);
  const double rest = (near_one.lo * ((1 - r) + square.hi) - 0.5 * square.lo) +
                      r * square.hi * polynomial(kLogSeries, r);
  const Twofold binades = product_of(e, kLogOfTwo.hi), whole = ordered(binades.hi, node[1]);
  const Twofold sum = ordered(whole.hi, head.hi);
  const double lost = (binades.lo + e * kLogOfTwo.lo) + (whole.lo + node[2]);
  return ordered(sum.hi, (lost + (sum.lo + head.lo)) + rest);
}

constexpr double kSmallExcess = 1.0 / 16;

// ln(1 + d) - d = 2 (atanh s - s) - d s, with s = d / (2 + d), within 2^-68 relatively.
// Needs |d| <= kSmallExcess.
SB_COLD Twofold log_excess(Twofold d) {
  const Twofold s = d / (d + 2), square = s * s;
  return s * (square * (kTwoThirds + square.hi * polynomial(kAtanhSeries, square.hi)) - d);
}

// Within 2^-74 absolutely.
inline Twofold log_of(Twofold x) { return log_of(x.hi) + x.lo / x.hi; }

// ln(1 + d), within 2^-68 relatively. Needs d > -1.
inline Twofold log1p_of(Twofold d) {
  return magnitude(d.hi) < 0x1p-20 ? d + log_excess(d) : log_of(d + 1);
}

// ln(1 + d) - d, where the caller has ratio = 1 + d > 0 with all its digits.
inline Twofold log_excess(Twofold d, Twofold ratio) {
  return magnitude(d.hi) <= kSmallExcess ? log_excess(d) : log_of(ratio) - d;
}

struct Power {
  Twofold fraction;  // from 0.99 to 2
  int exponent;
};

// e^x, within 2^-66. Needs |x| <= kExponentLimit.
SB_COLD Power exp_parts(Twofold x) {
  constexpr double kStep = kLogOfTwo.hi / 64, kShift = 0x1.8p52;
  const double k = (x.hi * (1 / kStep) + kShift) - kShift;
  const Twofold whole = product_of(k, kStep);
  const Twofold r = sum_of(x.hi - whole.hi, (x.lo - whole.lo) - k * (kLogOfTwo.lo / 64));
  const double rest = r.lo + r.hi * r.hi * polynomial(kExpSeries, r.hi);
  const double* node = kExpNodes[int(k) & 63];
  const Twofold step = product_of(node[0], r.hi), sum = ordered(node[0], step.hi);
  const double lost = (sum.lo + step.lo) + node[1] * (1 + r.hi);
  return {ordered(sum.hi, lost + node[0] * rest), int(k) >> 6};
}

// e^x factor, with no overflow or underflow on the way, for a factor below 2^1022 in size.
// x may be infinite, or NaN after an overflow toward -infinity.
inline double exp_times(Twofold x, Twofold factor) {
  if (!(magnitude(x.hi) <= kExponentLimit)) return factor.hi * (x.hi > 0 ? infinite() : 0);
  const Power power = exp_parts(x);
  const int third = power.exponent / 3;
  return (power.fraction * factor).hi * power_of_two(third) * power_of_two(third) *
         power_of_two(power.exponent - 2 * third);
}

// Zero where it is below about 2^-1010. Needs x < 700.
inline Twofold exp_of(Twofold x) {
  if (!(x.hi > -700)) return {0};
  const Power power = exp_parts(x);
  return scaled(power.fraction, power_of_two(power.exponent));
}

// e^x - 1, within 2^-59 relatively. Needs x < 700.
inline Twofold expm1_of(Twofold x) {
  if (magnitude(x.hi) < 0x1p-8) return x + x.hi * x.hi * polynomial(kExpSeries, x.hi);
  return exp_of(x) - 1;
}

}  // namespace sb::special
