// Finishes sums whose terms are spread over ranks, from each rank's estimate of its share.
// docs/distributed.md has the bound.
#pragma once

#include "jobs/reduction.h"

namespace sb {

// A NaN that no operation returns, in any float type.
constexpr u64 kUnsettledMark = ~u64(0);

// x holds what store_unrounded and store_exact wrote; the summed axis runs over the ranks. Merging
// keeps |exact - (hi + lo)| <= 1.5 slack, and an overflow in it fails the rounding test.
SB_INLINE void settle_estimates(const Buffers& b, const Reduction& p, i64 output) {
  const Offsets at = p.locate_output(output);
  Estimate<double> total{};
  double special = 0;
  for (i64 rank = 0; rank < p.length; ++rank) {
    const auto share = read<Estimate<double>>(b.in[kX] + at.x + rank * p.run.stride.x);
    if (!is_finite(share.hi)) special += share.hi;
    total.merge(share);
  }
  if (p.formula.finish == kMean) total = quotient(total, p.formula.divisor);
  if (p.formula.finish == kRoot) total = square_root(total);
  if (!is_finite(special) && store_if_not_finite(b, p, at, special)) return;
  const int type = int(p.formula.type);
  const Settled result = settle(type, total);
  store_bits(type, b.out + at.out,
             result.settled && !p.skips_fast_pass ? result.bits : kUnsettledMark);
}

}  // namespace sb
