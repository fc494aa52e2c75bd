// The outputs that a fast pass leaves to exact.cu. The lists live on the device, so the host never
// waits to learn whether there are any.
#pragma once

#include "cuda/grid.h"

namespace sb {

// At the start of the workspace, zeroed before each job.
struct WorkCounts {
  i64 short_outputs, pieces, partials;
};

// A stretch of one long output's terms. If it has several, their totals go to consecutive partials.
struct Piece {
  i64 output, index, first_partial;
};

SB_COLD void defer(const Buffers& b, const Reduction& p, i64 output, i64 length) {
  WorkCounts& counts = *b.scratch<WorkCounts>(0);
  if (length <= p.short_length) {
    b.scratch<i64>(p.unsettled_at)[atomic_add(&counts.short_outputs, 1)] = output;
    return;
  }
  const i64 pieces = ceil_div(length, p.piece_length);
  const i64 first = atomic_add(&counts.pieces, pieces);
  const i64 first_partial = pieces > 1 ? atomic_add(&counts.partials, pieces) : 0;
  // Only rows that overlap can overrun the lists, and row_entries reports those.
  const bool fits = first + pieces <= p.piece_capacity &&
                    (pieces == 1 || first_partial + pieces <= p.partial_capacity);
  if (fits && pieces > 1) b.scratch<i64>(p.tickets_at)[first_partial] = 0;
  for (i64 i = 0; i < pieces && first + i < p.piece_capacity; ++i) {
    b.scratch<Piece>(p.pieces_at)[first + i] = {fits ? output : -1, i, first_partial};
  }
}

}  // namespace sb
