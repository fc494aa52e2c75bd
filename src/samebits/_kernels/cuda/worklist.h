// The outputs that a fast pass leaves to exact.cu. The lists live on the device, so the host never
// waits to learn whether there are any.
#pragma once

#include "cuda/grid.h"

namespace sb {

// At the start of the workspace. An earlier launch zeroes it where there is one.
struct WorkCounts {
  i64 short_outputs, pieces, partials;
};

// A stretch of one long output's terms. If it has several, their totals go to consecutive partials.
struct Piece {
  i64 output, index, first_partial;
};

SB_INLINE void clear_worklist(const Buffers& b) {
  if (thread_index() == 0) *b.scratch<WorkCounts>(0) = {};
}

// A single block can clear the list for itself, which saves a small call a launch.
SB_INLINE void clear_worklist_if_alone(const Buffers& b) {
  if (gridDim.x > 1) return;
  clear_worklist(b);
  __syncthreads();
}

// Like atomic_add(count, 1), with one atomic for all the lanes that get here together.
SB_INLINE i64 take_place(i64* count) {
  const u32 together = __activemask();
  const int ahead = __popc(together & ((1u << threadIdx.x % kWarp) - 1));
  const i64 first = ahead == 0 ? atomic_add(count, __popc(together)) : 0;
  return __shfl_sync(together, first, __ffs(together) - 1) + ahead;
}

// Only corrupt row pointers, which are reported, can overrun the lists.
SB_COLD void defer(const Buffers& b, const Reduction& p, i64 output, i64 length) {
  WorkCounts& counts = *b.scratch<WorkCounts>(0);
  if (length <= p.worklist.short_length) {
    const i64 place = take_place(&counts.short_outputs);
    if (place < p.outputs) b.scratch<i64>(p.worklist.short_outputs_at)[place] = output;
    return;
  }
  const i64 pieces = ceil_div(length, p.worklist.piece_length);
  const i64 first = atomic_add(&counts.pieces, pieces);
  const i64 first_partial = pieces > 1 ? atomic_add(&counts.partials, pieces) : 0;

  const bool fits = first + pieces <= p.worklist.piece_capacity &&
                    (pieces == 1 || first_partial + pieces <= p.worklist.partial_capacity);
  if (fits && pieces > 1) b.scratch<i64>(p.worklist.tickets_at)[first_partial] = 0;
  Piece* list = b.scratch<Piece>(p.worklist.pieces_at) + first;
  const i64 listed = lesser(pieces, p.worklist.piece_capacity - first);
  for (i64 i = 0; i < listed; ++i) list[i] = {fits ? output : -1, i, first_partial};
}

}  // namespace sb
