// The fast pass of sparse products with several dense columns, and of index_add's sorted bins, for
// one element type (SB_ELEMENT). A team of p.lanes threads sums a usual row, the whole warp a
// longer one, and the very longest go to the exact route, which spreads them over the device.
#include "cuda/tally.h"

namespace sb {

struct Rows : Reduction {
  i64 team_length, warp_length;  // the longest row that each takes
};

template <bool HasValues>
SB_INLINE Tally<double, kProducts> tally_row(const Buffers& b, const Reduction& p, i64 y_offset,
                                             Range entries, Lane lane) {
  constexpr int kLoads = SB_ELEMENT == kAny ? 1 : 4;
  Tally<double, kProducts> tally{};
  read_sparse<SB_ELEMENT, kLoads>(
      b, p, HasValues, y_offset, entries, lane, [&](const Batch<kLoads>& batch) {
        SB_UNROLL
        for (int i = 0; i < kLoads; ++i) {
          const double x = HasValues ? to_double(type_or<SB_ELEMENT>(p.x_type), batch.x[i]) : 1;
          const double y = to_double(type_or<SB_ELEMENT>(p.y_type), batch.y[i]);
          tally.add<HasValues && is_wide(SB_ELEMENT), kCareful, 1>(&x, &y);
        }
      });
  merge_in_warp(tally, lane.lanes);
  return tally;
}

template <bool HasValues>
SB_INLINE void multiply_rows(const Buffers& b, const Rows& p) {
  clear_worklist_if_alone(b);
  const Team team(p);
  const bool active = team.index < p.outputs, leads = active && team.lane.index == 0;
  const Offsets at = p.locate_output(active ? team.index : 0);
  const Range entries = active ? row_entries<kAny>(b, p, at) : Range{};
  const bool usual = entries.size() <= p.team_length, longest = entries.size() > p.warp_length;
  Tally<double, kProducts> tally =
      tally_row<HasValues>(b, p, at.y, usual ? entries : Range{}, team.lane);
  const int warp_lane = threadIdx.x % kWarp;
  for (u32 left = __ballot_sync(kWholeWarp, leads && !usual && !longest); left; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const auto owners = [&](i64 value) { return __shfl_sync(kWholeWarp, value, owner); };
    const Tally<double, kProducts> shared = tally_row<HasValues>(
        b, p, owners(at.y), {owners(entries.begin), owners(entries.end)}, {warp_lane, kWarp});
    if (warp_lane == owner) tally = shared;
  }
  if (!leads) return;
  if (p.keeps_empty && entries.size() == 0) return copy_addend(b, p, at);
  if (longest || !store_estimate(b, p, at, tally)) defer(b, p, team.index, entries.size());
}

}  // namespace sb

SB_KERNEL(rows, Rows, sb::kSmallBlock, 8) { sb::multiply_rows<true>(b, p); }

// index_add's bins: rows without stored values.
SB_KERNEL(bins, Rows, sb::kSmallBlock, 8) { sb::multiply_rows<false>(b, p); }
