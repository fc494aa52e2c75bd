// Lines of weights, which are input 3, and the indices that are drawn from each.
#pragma once

#include "arith/random/weights.h"
#include "jobs/streams.h"

namespace sb {

// _plans.work.draw describes each field.
struct Lines {
  Source source;
  i64 type, length, stride, count, in_row, draws, index_type, rank;
  Axis axes[kMaxAxes];

  SB_INLINE const char* weights(const Buffers& b, i64 line) const {
    return b.in[3] + locate(axes, rank, line).x;
  }
  SB_INLINE void store(const Buffers& b, i64 line, i64 draw, i64 index) const {
    char* to = b.out + (line * draws + draw) * size_of(int(index_type));
    index_type == kInt64 ? write(to, index) : write(to, int(index));
  }
};

// The index that stands in for a draw from weights that allow none.
SB_INLINE i64 refuse_weights(const Buffers& b) {
  set_flag(b.fault, kBadWeights);
  return -1;
}

}  // namespace sb
