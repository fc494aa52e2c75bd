// settle_estimates for a vector of neighbouring outputs at once. A task is p.share outputs.
#pragma once

#include "cpu/stage.h"
#include "jobs/estimates.h"

namespace sb {

// Stores nothing unless all are settled. A share that is not finite fails the test.
SB_INLINE bool settle_lanes(const Buffers& b, const Reduction& p, i64 first) {
  const Offsets at = p.locate_output(first), &across = p.axes[0].stride;
  const Estimate<Reals> total = merge_shares<Reals>(p, [&](i64 offset) {
    const auto word = [&](int k) {
      const char* from = b.in[kX] + at.x + offset + 8 * k;
      return from_lanes([&](int i) { return read<double>(from + i * across.x); });
    };
    return Estimate<Reals>{word(0), word(1), word(2)};
  });
  const Rounded<Reals> quick = settle_quickly(int(p.formula.type), total);
  if (p.skips_fast_pass || lanes_of(quick.settled) != kAllLanes) return false;
  store_lanes(int(p.formula.type), b.out + at.out, across.out, quick.value, kLanes);
  return true;
}

inline void settle_all_estimates(const Buffers& b, const Reduction& p, i64 task) {
  const Range outputs = Range{0, p.outputs}.piece(task, p.share);
  for (i64 first = outputs.begin; first < outputs.end; first += kLanes) {
    const i64 end = lesser(first + kLanes, outputs.end);
    if (end - first == kLanes && settle_lanes(b, p, first)) continue;
    for (i64 output = first; output < end; ++output) settle_estimates(b, p, output);
  }
}

}  // namespace sb
