// Finishes sums whose terms are spread over ranks, from each rank's estimate of its share.
// docs/distributed.md has the bound.
#pragma once

#include "jobs/reduction.h"

namespace sb {

// A NaN that no operation returns, in any float type.
constexpr u64 kUnsettledMark = ~u64(0);

// The estimate of the result, from load(offset) of each rank's. Merging keeps
// |exact - (hi + lo)| <= 1.5 slack, and an overflow in it fails the rounding test.
template <class Real, class Load>
SB_INLINE Estimate<Real> merge_shares(const Reduction& p, Load load) {
  Estimate<Real> total = {Real{}, Real{}, Real{}};
  for (i64 rank = 0; rank < p.length; ++rank) total.merge(load(rank * p.run.stride.x));
  if (p.formula.finish == kMean) return quotient(total, p.formula.divisor);
  return p.formula.finish == kRoot ? square_root(total) : total;
}

// x holds what kEstimate gave, whose hi is finite unless a term is not. There is one kept axis, and
// the summed one runs over the ranks.
SB_INLINE void settle_estimates(const Buffers& b, const Reduction& p, i64 output) {
  const Offsets at = p.locate_output(output);
  double special = 0;
  const Estimate<double> total = merge_shares<double>(p, [&](i64 offset) {
    const auto share = read<Estimate<double>>(b.in[kX] + at.x + offset);
    if (!is_finite(share.hi)) special += share.hi;
    return share;
  });
  if (store_if_not_finite(b, p, at, special)) return;
  const int type = int(p.formula.type);
  const Settled result = settle(type, total);
  store_bits(type, b.out + at.out,
             result.settled && !p.skips_fast_pass ? result.bits : kUnsettledMark);
}

}  // namespace sb
