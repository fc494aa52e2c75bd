// A sum whose low part is rounded both down and up, which a GPU does at no extra cost. That takes
// half the operations of a careful Estimate, and still shows when a sum is exact.
#pragma once

#include "cuda/grid.h"

namespace sb {

// Invariant, while all three are finite: hi + below <= exact <= hi + above.
struct Bracket {
  double hi, below, above;

  SB_INLINE void add(double term) {
    const Pair<double> sum = two_sum(hi, term);
    hi = sum.value;
    add_low(sum.error, sum.error);
  }

  // Two-sum's steps are exact: hi = (sum - taken) + error. So hi + a b = sum + error + (a b -
  // taken), and the FMAs enclose that last part even where it underflows.
  SB_INLINE void add_product(double a, double b) {
    const double sum = hi + a * b, taken = sum - hi, error = hi - (sum - taken);
    hi = sum;
    add_low(__dadd_rd(error, __fma_rd(a, b, -taken)), __dadd_ru(error, __fma_ru(a, b, -taken)));
  }

  SB_INLINE void merge(const Bracket& other) {
    const Pair<double> sum = two_sum(hi, other.hi);
    hi = sum.value;
    add_low(__dadd_rd(sum.error, other.below), __dadd_ru(sum.error, other.above));
  }

  // Takes `above`, because rounding down turns an exact zero into -0.
  SB_INLINE Estimate<double> estimate() const { return {hi, above, __dadd_ru(above, -below)}; }

 private:
  SB_INLINE void add_low(double least, double most) {
    below = __dadd_rd(below, least), above = __dadd_ru(above, most);
  }
};

// Leaves the total of each team of up to a warp in all its lanes. The whole warp must call it.
SB_INLINE void merge_in_warp(Bracket& sum, int lanes) {
  SB_NO_UNROLL
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const auto moved = [&](double x) { return __shfl_xor_sync(kWholeWarp, x, distance); };
    sum.merge({moved(sum.hi), moved(sum.below), moved(sum.above)});
  }
}

}  // namespace sb
