// Tables of exact accumulators; jobs/tables.h has the steps.
#include "cuda/grid.h"
#include "jobs/tables.h"

using namespace sb;

struct AtomicSink {
  i64* word;
  int base;

  template <int N>
  SB_INLINE void add(int first, const i64 (&pieces)[N]) const {
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      if (pieces[i] != 0) atomic_add(word + first + i, pieces[i]);
    }
  }
};

// Blocks take turns at the p.splits copies of the table, which spreads the atomics of few bins.
SB_KERNEL(scatter, Reduction, kBlock) {
  const i64 copy = blockIdx.x % u32(p.splits);
  with_type(p.y_type, [&](auto element) {
    for (i64 term = thread_index(); term < p.length; term += thread_count()) {
      scatter_term<decltype(element)::value, AtomicSink>(b, p, term, copy);
    }
  });
}

SB_KERNEL(round_bins, Reduction, kSmallBlock) {
  for_each_with_scratch(p, p.outputs, [&](i64 i, Scratch scratch) { round_bin(b, p, i, scratch); });
}

SB_KERNEL(round_states, Reduction, kSmallBlock) {
  for_each_with_scratch(p, p.outputs,
                        [&](i64 i, Scratch scratch) { round_state(b, p, i, scratch); });
}

SB_KERNEL(merge_states, Reduction, kSmallBlock) {
  for_each_with_scratch(p, p.outputs,
                        [&](i64 i, Scratch scratch) { merge_state(b, p, i, scratch); });
}
