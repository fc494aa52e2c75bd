// The entry points of the elementary functions, and the tests between their stages.
//
//   evaluate<Log>(kFloat64, x)      the correctly rounded result, for a double or a vector
//   evaluate<Pow>(kFloat32, x, y)   the same rounded to float32, and returned as a double
//   attempt<Exp>(type, x)           the first stage alone, for loops that finish the rest later
//
// Include this and the function's own header. That is each/<name>.h, where the CPU build and the
// CUDA compiler find it, and it defines the struct <Name>. Such a function F, of x or x and y, has
//   rough(x)    plain float64, within F::kRoughError, for results of at most 24 bits
//   fine(x)     a pair and its bound; F::kScales says whether it uses the exponent
//   special(x)  the results that need no arithmetic
//   wide(x)     the last stage, for every other x
// The first two give up by returning NaN. Where the result has reached its limit they may take a
// nearer x that rounds alike. docs/functions.md describes the whole.
#pragma once

#include "arith/functions/steps.h"
#include "arith/functions/wide.h"
#include "arith/settle.h"

namespace sb {

template <class Signature>
constexpr int kArity = 0;
template <class... Doubles>
constexpr int kArity<Special(Doubles...)> = sizeof...(Doubles);

template <class F>
constexpr int kOperands = kArity<decltype(F::special)>;

// The bounds are sums of first-order terms. This covers the higher orders and the tests' roundings.
constexpr double kBoundMargin = 1.02;

// The exact result lies between a rough one times 1 - kRoughRadius and 1 + kRoughRadius.
template <class F>
constexpr double kRoughRadius = kBoundMargin * F::kRoughError + 4 * kUnit;

// Both ends are rounded on the grid of x's binade. An end that leaves the binade is next to a power
// of two, which both grids hold.
template <class Real>
SB_INLINE Rounded<Real> settle_rough(const NarrowGrid& grid, Real x, double radius) {
  const Real binade = real_of(bits_of(x) & kExponentBits);
  const Real anchor = at_most(at_least(binade, grid.min_normal), 0x1p200) * grid.shift;
  const Real inner = mul_add(x, 1 - radius, anchor), outer = mul_add(x, 1 + radius, anchor);
  return {with_sign_of(outer - anchor, x), inner == outer};
}

// The error part of one end of the interval, for a side of 1 or -1.
template <class Real>
SB_INLINE Real error_at_end(const Fine<Real>& x, double side) {
  return mul_add(x.pair.value, x.bound * (side * kBoundMargin), x.pair.error);
}

// To float64. Scaling would round a subnormal result again, so those are left unsettled.
template <bool Scales, class Real>
SB_INLINE Rounded<Real> settle_fine(const Fine<Real>& x) {
  const Real inner = x.pair.value + error_at_end(x, -1), outer = x.pair.value + error_at_end(x, 1);
  const Real value = with_sign_of(outer, x.pair.value);
  if constexpr (Scales) {
    const Real most = within(x.exponent, 1000), power = two_to(most);
    const Real partly = value * two_to(x.exponent - most), result = partly * power;
    const auto rounds_once = (magnitude(result) > 0x1p-1022) | (partly * (2 * power) == 0);
    return {result, decltype(inner == outer)((inner == outer) & rounds_once)};
  } else {
    return {value, inner == outer};
  }
}

// To any type and range.
SB_COLD Settled settle_fine_closely(int type, Fine<double> x) {
  if (!is_finite(x.pair.value + x.pair.error)) return {};
  const bool negative = bits_of(x.pair.value) < 0;
  if (x.pair.value == 0) return {FloatFormat(type).sign(negative), true};
  const auto end = [&](double side) {
    // No tie of any type lies strictly between a normal pair and its value.
    const Pair<double> sum = ordered_sum(x.pair.value, error_at_end(x, side));
    const Dyadic value = decode(kFloat64, u64(bits_of(sum.value)));
    const int nudge = sum.error == 0 ? 0 : (sum.error < 0) == negative ? 1 : -1;
    return round_scaled(type, (value.mantissa << 8) + nudge, value.exponent - 8 + int(x.exponent),
                        false, negative);
  };
  const u64 inner = end(-1);
  return {inner, inner == end(1)};
}

// An operand of any type. A long integer keeps all its bits, and only the last stage takes it.
struct Operand {
  double nearest;
  Dyadic exact;
  bool fits;

  SB_INLINE double or_nan() const { return nan_unless(fits, nearest); }
};

SB_COLD Operand operand_of(int type, u64 bits) {
  const double nearest = to_nearest_double(type, bits);
  const bool fits = !may_be_rounded(type, nearest);
  return {nearest,
          fits ? decode(kFloat64, u64(bits_of(nearest)))
               : decode(type == kUint64 ? kUint64 : kInt64, bits),
          fits};
}

// F::fine_for_any where there is one, and otherwise F::fine. Pass 0 first.
template <class F>
SB_INLINE auto finest(int, double x) -> decltype(F::fine_for_any(x)) {
  return F::fine_for_any(x);
}
template <class F, class... Doubles>
SB_INLINE Fine<double> finest(long, Doubles... x) {
  return F::fine(x...);
}

// The result's bits for any operands, by every stage after the rough one. `forced` skips to the
// last.
template <class F, class... Operands>
SB_COLD u64 evaluate_slowly(int type, bool forced, Operands... x) {
  const Special special = F::special(x.nearest...);
  if (special.applies) return round_double(type, special.value);
  if (!forced) {
    const Settled fine = settle_fine_closely(type, finest<F>(0, x.or_nan()...));
    if (fine.settled) return fine.bits;
  }
  return round_wide(type, F::wide(wide_of(x.exact)...));
}

// A settled value is on the type's grid, or past its range. NaN operands are never settled.
template <class F, class Real, class... More>
SB_INLINE Rounded<Real> attempt(int type, Real x, More... y) {
  if (type == kFloat64) return settle_fine<F::kScales>(F::fine(x, y...));
  return settle_rough(NarrowGrid(type), F::rough(x, y...), kRoughRadius<F>);
}

// F(x) rounded once to a float type, as a float64. On the CPU, x may be a vector.
template <class F, class Real, class... More>
SB_INLINE Real evaluate(int type, Real x, More... y) {
  const auto slowly = [type](auto... operand) {
    return to_double(
        type, evaluate_slowly<F>(type, false, operand_of(kFloat64, u64(bits_of(operand)))...));
  };
  Rounded<Real> result = attempt<F>(type, x, y...);
  if (type != kFloat64) {
    const double overflow = 2 * power_of_two(FloatFormat(type).max_exponent);
    result.value = magnitude(result.value) >= overflow ? result.value * infinity() : result.value;
  }
  if constexpr (sizeof(Real) == sizeof(double)) {
    return result.settled ? result.value : slowly(x, y...);
  } else {
    constexpr int kCount = sizeof(Real) / sizeof(double);
    if (lanes_of(result.settled) == (1u << kCount) - 1) return result.value;
    for (int i = 0; i < kCount; ++i) {
      if (!result.settled[i]) result.value[i] = slowly(x[i], y[i]...);
    }
    return result.value;
  }
}

}  // namespace sb
