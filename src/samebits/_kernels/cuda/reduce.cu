// Dense reductions of one kind of terms (SB_TERMS) and one element type (SB_ELEMENT).
#include "cuda/tally.h"

namespace sb {

// Narrow terms cannot overflow hi, which is their plain sum. So an infinity or NaN there is final.
template <int T>
SB_INLINE void store_or_defer(const Buffers& b, const Reduction& p, i64 output,
                              const Tally<double, T>& tally) {
  const Offsets at = p.locate_output(output);
  if (store_estimate(b, p, at, tally)) return;
  const double sum = tally.sum[0].hi;
  if (is_wide(SB_ELEMENT) || p.skips_fast_pass || is_finite(sum)) {
    return defer(b, p, output, p.length);
  }
  store_if_not_finite(b, p, at, special_result(p.formula, sum));
}

template <int T, int G>
SB_INLINE void reduce(const Buffers& b, const Reduction& p) {
  p.splits > 1 ? clear_worklist(b) : clear_worklist_if_alone(b);
  tally_splits<SB_ELEMENT, T, G>(b, p, [&](i64 output, i64 split, const Tally<double, T>& tally) {
    if (p.splits == 1) return store_or_defer(b, p, output, tally);
    partial<T>(b, p, output, split) = tally;
  });
}

template <int T>
SB_INLINE void merge_splits(const Buffers& b, const Reduction& p) {
  const Team team(p);
  Tally<double, T> tally{};
  if (team.index < p.outputs) {
    _Pragma("unroll 4") for (i64 split = team.lane.index; split < p.splits; split += p.lanes) {
      tally.merge(partial<T>(b, p, team.index, split));
    }
  }
  merge_team(tally, team.lane);
  if (team.index < p.outputs && team.lane.index == 0) store_or_defer(b, p, team.index, tally);
}

}  // namespace sb

SB_KERNEL(tally_careful, Reduction, sb::kBlock, 4) { sb::reduce<SB_TERMS, sb::kCareful>(b, p); }
SB_KERNEL(merge_splits, Reduction, sb::kBlock) { sb::merge_splits<SB_TERMS>(b, p); }

#ifdef SB_QUICK_GRADE
SB_KERNEL(tally_quick, Reduction, sb::kBlock, 4) { sb::reduce<SB_TERMS, SB_QUICK_GRADE>(b, p); }
#endif

#ifdef SB_WITH_LARGEST
SB_KERNEL(tally_largest, Reduction, sb::kBlock, 4) {
  sb::reduce<sb::kLargest, sb::kCompensated>(b, p);
}
SB_KERNEL(merge_largest, Reduction, sb::kBlock) { sb::merge_splits<sb::kLargest>(b, p); }
#endif
