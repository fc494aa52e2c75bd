// Skinny products of one narrow element type (SB_ELEMENT); see jobs/blocked.h. A team of up to a
// warp takes one split of one of the many lines, against Few of the others.
#include "cuda/worklist.h"
#include "jobs/blocked.h"

namespace sb {

struct Blocked : Reduction {
  i64 few_blocks;  // over all batches
};

}  // namespace sb

using namespace sb;

template <int Few>
SB_INLINE void multiply_block(const Buffers& b, const Blocked& p) {
  constexpr int kLoads = 4;
  p.splits > 1 ? clear_worklist(b) : clear_worklist_if_alone(b);
  const Team team(p);
  const i64 many = p.axes[0].extent, teams = many * p.few_blocks * p.splits;
  const u64 index = lesser(team.index, teams - 1), rest = index / many, split = rest / p.few_blocks;
  const FewBlock block(p, rest - split * p.few_blocks, Few);
  const i64 first = block.first + (index - rest * many);
  const Offsets at = p.locate_output(first);
  const Range range = p.split(split);
  BlockOperands in(b, p, at, range.begin + team.lane.index);
  const i64 many_step = in.many.term_step * p.lanes, few_step = in.few.term_step * p.lanes;
  i64 line_at[Few];
  SB_UNROLL
  for (int r = 0; r < Few; ++r) line_at[r] = lesser(r, block.count - 1) * in.few.line_step;

  PlainSum<double> sums[Few] = {};
  const auto add_terms = [&](auto terms) {
    u64 bits[decltype(terms)::value];
    SB_UNROLL
    for (int i = 0; i < decltype(terms)::value; ++i, in.many.first += many_step)
      bits[i] = load_bits(SB_ELEMENT, in.many.first);
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < decltype(terms)::value; ++i, in.few.first += few_step) {
      const double entry = to_double(SB_ELEMENT, bits[i]);
      SB_UNROLL
      for (int r = 0; r < Few; ++r)
        sums[r].add(entry, load_double(SB_ELEMENT, in.few.first + line_at[r]));
    }
  };
  const int share =
      int((range.size() - team.lane.index + p.lanes - 1) >> (63 - leading_zeros(p.lanes)));
  int left = share;
  SB_NO_UNROLL
  for (; left >= kLoads; left -= kLoads) add_terms(Constant<kLoads>{});
  SB_NO_UNROLL
  for (; left > 0; --left) add_terms(Constant<1>{});

  for (int distance = team.lane.lanes / 2; distance > 0; distance /= 2) {
    SB_UNROLL
    for (int r = 0; r < Few; ++r) {
      sums[r].sum += __shfl_xor_sync(kWholeWarp, sums[r].sum, distance);
      sums[r].size += __shfl_xor_sync(kWholeWarp, sums[r].size, distance);
    }
  }
  if (team.index >= teams || team.lane.index != 0) return;
  SB_UNROLL
  for (int r = 0; r < Few; ++r) {
    if (r >= block.count) return;
    // The first lane has the most terms, and merging adds five steps.
    const Tally<double, kProducts> tally = sums[r].tally(share + 5);
    if (p.splits > 1) {
      partial<kProducts>(b, p, first + r * many, split) = tally;
    } else if (!store_estimate(b, p, advanced(at, p.axes[1].stride, r), tally)) {
      defer(b, p, first + r * many, p.length);
    }
  }
}

SB_KERNEL(blocks_of_2, Blocked, kBlock, 4) { multiply_block<2>(b, p); }
SB_KERNEL(blocks_of_4, Blocked, kBlock, 4) { multiply_block<4>(b, p); }
SB_KERNEL(blocks_of_8, Blocked, kBlock, 3) { multiply_block<8>(b, p); }
