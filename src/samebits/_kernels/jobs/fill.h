// An array of independent draws. Inputs 3 and 4 are the distribution's parameters.
// An item is one Philox block of one row.
#pragma once

#include "arith/random/distributions.h"
#include "jobs/streams.h"

namespace sb {

// _plans.work.draw describes each field.
struct Fill {
  Source source;
  i64 type, endpoint, row_length, row_blocks, share;
  Argument parameter[2];
  i64 rank;  // 0 if every element has the same parameters
  Axis axes[kMaxAxes];

  SB_INLINE i64 items() const { return source.rows * row_blocks; }

  template <class Distribution>
  SB_INLINE Distribution distribution(const Buffers& b, const Offsets& at) const {
    const Distribution found(int(type), {int(parameter[0].type), parameter[0].bits(b.in[3], at.x)},
                             {int(parameter[1].type), parameter[1].bits(b.in[4], at.y)},
                             endpoint != 0);
    if (!found.valid) set_flag(b.fault, kBadParameters);
    return found;
  }
};

// Element `index` of a row, where its first word does not decide it.
template <class Distribution>
SB_COLD u64 draw_slowly(Distribution distribution, int type, Stream stream, i64 index) {
  return distribution.slowly(type, int(index & 1), [&](int k, int attempt) {
    return word_at<typename Distribution::Word>(stream, (index & ~1LL) + k, attempt);
  });
}

}  // namespace sb
