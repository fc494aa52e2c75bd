// The rounding test (Ziv): rounding is monotonic, so if both ends of an interval round to the
// same bits, everything between them does.
#pragma once

#include "arith/element.h"
#include "arith/estimate.h"

namespace sb {

// Rounds float64 values to a narrower float type without leaving float64.
struct NarrowGrid {
  double min_normal, shift;

  SB_INLINE explicit NarrowGrid(int type)
      : min_normal(power_of_two(FloatFormat(type).min_exponent())),
        shift(1.5 * power_of_two(53 - FloatFormat(type).precision)) {}

  // The last place of `anchor` is the grid's spacing at x, and an even multiple of it, so the
  // addition rounds as the narrow type does. Values past 2^200 just stay far out of range.
  template <class Real>
  SB_INLINE Real nearest(Real x) const {
    const Real binade = real_of(bits_of(x) & kExponentBits);
    const Real anchor =
        lesser(greater(binade, splat<Real>(min_normal)), splat<Real>(0x1p200)) * shift;
    return real_of(bits_of((x + anchor) - anchor) | (bits_of(x) & kSignBit));
  }
};

// Any float64, rounded once to a float type. NaN becomes the one NaN that we return.
SB_INLINE u64 round_double(int type, double x) {
  if (x != x) return FloatFormat(type).nan();
  return encode(type, type == kFloat64 ? x : NarrowGrid(type).nearest(x));
}

// a + b rounded to odd, which any narrower type rounds as it would the exact sum
// (Boldo and Melquiond). Needs a finite sum.
SB_INLINE double sum_to_odd(double a, double b) {
  const Pair<double> sum = two_sum(a, b);
  if (sum.error == 0) return sum.value;
  const bool overshot = (sum.error < 0) != (sum.value < 0);
  return real_of((bits_of(sum.value) - overshot) | 1);
}

template <class Real>
struct Rounded {
  Real value;  // on the grid of the result's type; meaningless unless settled
  decltype(Real{} == Real{}) settled;
};

// fl(lo - radius) and fl(lo + radius) enclose exact - hi: the second term covers their roundings.
template <class Real>
SB_INLINE Real radius_around_lo(const Estimate<Real>& x) {
  return x.slack != 0 ? 2 * x.slack + magnitude(x.lo) * 0x1p-51 : Real{};
}

template <class Real>
SB_INLINE Rounded<Real> settle_float64(const Estimate<Real>& x) {
  const Real radius = radius_around_lo(x);
  const Real lower = x.hi + (x.lo - radius), upper = x.hi + (x.lo + radius);
  return {upper, upper - lower == 0};  // false for NaN and infinity
}

// Gives up within 2^-51 (relative) of a tie, unless hi alone is exact.
template <class Real>
SB_INLINE Rounded<Real> settle_narrow(const Estimate<Real>& x, const NarrowGrid& grid) {
  const Real middle = x.hi + x.lo;
  const Real radius =
      ((x.slack != 0) | (x.lo != 0)) ? 2 * x.slack + magnitude(middle) * 0x1p-51 : Real{};
  const Real lower = grid.nearest(middle - radius), upper = grid.nearest(middle + radius);
  return {upper, decltype(upper == 0)((upper - lower == 0) & (bits_of(lower) == bits_of(upper)))};
}

// A cheaper test for the many prefixes of a narrow scan: whether middle = fl(hi + lo) rounds to the
// narrow type as the exact value does. With slack <= 2^-54 |middle| in the type's normal range, the
// exact value is within two last places of middle, so it is enough that no tie is within four.
template <class Real>
SB_INLINE auto is_clear_of_ties(int type, const Estimate<Real>& x, Real middle) {
  const FloatFormat format(type);
  const i64 tie = i64(1) << (52 - format.precision);
  const Real least = add_scaled(splat<Real>(power_of_two(format.min_exponent())), x.slack, 0x1p54);
  return ((x.slack == 0) & (x.lo == 0)) |
         ((least <= magnitude(middle)) & (((bits_of(middle) + (4 - tie)) & (2 * tie - 8)) != 0));
}

// The quick test, for any result type.
template <class Real>
SB_INLINE Rounded<Real> settle_quickly(int type, const Estimate<Real>& x) {
  if (type == kFloat64) return settle_float64(x);
  if (!is_float(type)) {
    return {x.hi, decltype(x.hi == 0)((x.slack == 0) & (x.lo == 0) & (magnitude(x.hi) < 0x1p62))};
  }
  return settle_narrow(x, NarrowGrid(type));
}

struct Settled {
  u64 bits;
  bool settled;
};

// The exact value lies between fl(middle - radius) and fl(middle + radius), so a radius that is not
// zero allows for those two roundings.
template <class Real>
struct Interval {
  Real middle, radius;

  SB_INLINE void add(Real term) {
    const Pair<Real> sum = two_sum(middle, term);
    middle = sum.value;
    radius = ((radius != 0) | (sum.error != 0)) ? add_scaled(radius, magnitude(middle), 0x1p-51)
                                                : Real{};
  }
};

// The cheapest test, for a narrow type.
SB_INLINE Settled settle_interval(int type, const Interval<double>& x) {
  const auto nearest = [&](double end) {
    return type == kFloat32 ? float(end) : float(NarrowGrid(type).nearest(end));
  };
  const float lower = nearest(x.middle - x.radius), upper = nearest(x.middle + x.radius);
  return {type == kFloat32 ? bit_cast<u32>(upper) : encode(type, upper),
          upper == upper && bit_cast<u32>(lower) == bit_cast<u32>(upper)};
}

// The second chance, for integers past 2^53 and for narrow results next to a tie.
SB_COLD Settled settle_closely(int type, Estimate<double> x) {
  if (!is_float(type)) {
    if (!(x.slack == 0 && magnitude(x.hi) < 0x1p62 && magnitude(x.lo) < 0x1p62)) return {};
    return {u64(i64(x.hi) + i64(x.lo)), true};
  }
  const double radius = radius_around_lo(x);
  if (type == kFloat64 || !(magnitude(x.hi) + magnitude(x.lo) + radius < 0x1p1000)) return {};
  const u64 lower = round_double(type, sum_to_odd(x.hi, x.lo - radius) + 0.0);
  const u64 upper = round_double(type, sum_to_odd(x.hi, x.lo + radius));
  return {upper, lower == upper};
}

SB_INLINE Settled settle(int type, const Estimate<double>& x) {
  const Rounded<double> quick = settle_quickly(type, x);
  return quick.settled ? Settled{encode(type, quick.value), true} : settle_closely(type, x);
}

}  // namespace sb
