// Roots of unity, each part correctly rounded, by the last two stages of the sine's ladder.
#pragma once

#include "arith/fourier/butterflies.h"
#include "arith/functions/constants.h"

namespace sb::fft {

// The series of arith/functions/trigonometric.h, to within 2^-240. The only rational sines of such
// angles are 0, 1/2 and 1 (Niven), so none is a tie.
SB_COLD u64 wide_sine(int type, i64 steps, i64 order) {
  const Wide r = wide_pi() * (wide_of(double(steps)) / wide_of(double(2 * order)));
  return round_wide(type, r * sum_series(-(r * r), {1, 0, 0, 2, 4}));
}

// sin(pi steps / (2 order)), for -3 order <= steps <= 4 order < 2^53. A zero is positive.
template <class T>
SB_INLINE T sine(i64 steps, i64 order, bool force_exact) {
  if (steps > 2 * order) steps -= 4 * order;
  if (steps > order) steps = 2 * order - steps;
  if (steps < -order) steps = -2 * order - steps;
  if (steps == 0) return 0;
  // The quotient, the product by pi, the square and the last product each add kPairError, and the
  // sine passes on at most its argument's error. The last term covers the roundings of the test.
  constexpr double kError = kFineSine.error + 5 * kPairError + 0x1p-100;
  const Pair<double> half_turns = Pair<double>{double(steps), 0} / Pair<double>{2.0 * order, 0};
  const Pair<double> r = normal(half_turns * kPi), found = normal(r * kFineSine(normal(r * r)));
  // For float, the ends must also be clear of the rounding to double on the way.
  const double margin = found.value * (sizeof(T) == 4 ? 4 * kUnit : kError);
  const T one = T(found.value + (found.error - margin));
  if (one == T(found.value + (found.error + margin)) && !force_exact) return one;
  if constexpr (sizeof(T) == 4) return bit_cast<T>(u32(wide_sine(kFloat32, steps, order)));
  if constexpr (sizeof(T) == 8) return bit_cast<T>(wide_sine(kFloat64, steps, order));
}

// e^(-2 pi i power / order)
template <class T>
SB_INLINE Complex<T> root_of_unity(u64 power, i64 order, bool force_exact) {
  const i64 steps = 4 * i64(power % u64(order));
  return {sine<T>(order - steps, order, force_exact), 0 - sine<T>(steps, order, force_exact)};
}

}  // namespace sb::fft
