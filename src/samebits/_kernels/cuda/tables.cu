// Tables of exact accumulators; jobs/tables.h has the steps.
#include "cuda/worklist.h"
#include "jobs/estimates.h"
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

// Blocks take turns at the copies of the table, which spreads the atomics of few bins.
SB_KERNEL(scatter, Scatter, kBlock) {
  const i64 copy = blockIdx.x % u32(p.copies);
  AtomicSink sink = {nullptr, int(p.window.base)};
  with_type(p.y_type, [&](auto element) {
    for (i64 term = thread_index(); term < p.length; term += thread_count()) {
      scatter_term<decltype(element)::value>(b, p, term, copy, sink);
    }
  });
}

SB_KERNEL(round_bins, Scatter, kSmallBlock) {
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

SB_KERNEL(settle_estimates, Reduction, kBlock) {
  if (thread_index() < p.outputs) settle_estimates(b, p, thread_index());
}

// Stands in for the fast pass when the exact sums themselves are wanted.
SB_KERNEL(defer_all, Reduction, sb::kBlock) {
  clear_worklist_if_alone(b);
  const i64 output = thread_index();
  if (output >= p.outputs) return;
  const Offsets at = p.locate_output(output);
  const i64 length = terms_of(b, p, at).size();
  if (p.keeps_empty && length == 0) return copy_addend(b, p, at);
  defer(b, p, output, length);
}
