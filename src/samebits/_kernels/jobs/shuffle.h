// A permutation for each row, by Fisher and Yates: for i from the last place down, swap the entries
// at i and at a uniform partner in [0, i].
#pragma once

#include "arith/random/distributions.h"
#include "jobs/streams.h"

namespace sb {

// _plans.work.draw describes each field.
struct Shuffle {
  Source source;
  i64 type, length, share;
};

// `first` is word i of the stream.
SB_INLINE i64 partner_of(const Stream& stream, i64 i, u64 first) {
  return i64(integer_below(u64(i) + 1, [&](int attempt) {
    return attempt == 0 ? first : word_at<u64>(stream, i, attempt);
  }));
}

}  // namespace sb
