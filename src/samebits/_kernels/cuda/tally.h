// The fast pass over dense terms: a team of p.lanes threads for each split of each output.
// One lane puts neighbouring outputs in neighbouring threads; more lanes do that with terms.
#pragma once

#include "cuda/worklist.h"

namespace sb {

template <int Element, int T, int G, int N>
SB_INLINE void add_batch(Tally<double, T>& tally, const Reduction& p, const Batch<N>& batch) {
  constexpr int kGroup = N < 8 ? N : 8;
  SB_UNROLL
  for (int first = 0; first < N; first += kGroup) {
    double x[kGroup], y[kGroup];
    SB_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      x[i] = to_double(type_or<Element>(p.x_type), batch.x[first + i]);
      y[i] = T == kProducts ? to_double(type_or<Element>(p.y_type), batch.y[first + i]) : 0;
    }
    tally.template add<is_wide(Element), G, kGroup>(x, y);
  }
}

// Calls finish(output, split, tally) in the first lane of each team.
template <int Element, int T, int G, class Finish>
SB_INLINE void tally_splits(const Buffers& b, const Reduction& p, Finish finish) {
  // Loads in flight for each thread: 64 bytes keep the memory busy.
  constexpr int kLoads =
      Element == kAny ? 2 : (Element == kFloat64 ? 8 : 16) / (T == kProducts ? 2 : 1);
  const Team team(p);
  const i64 split = p.splits == 1 ? 0 : i64(u64(team.index) / u64(p.outputs));
  const i64 output = team.index - split * p.outputs;
  const bool active = team.index < p.outputs * p.splits;
  Tally<double, T> tally{};
  if (active) {
    read_dense<Element, kLoads, (kLoads < 4 ? kLoads : 4)>(
        b, p, T == kProducts, p.locate_output(output), p.split(split), team.lane,
        [&](const auto& batch) { add_batch<Element, T, G>(tally, p, batch); });
  }
  merge_team(tally, team.lane);
  if (active && team.lane.index == 0) finish(output, split, tally);
}

}  // namespace sb
