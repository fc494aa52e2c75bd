// Drawing without replacement: the n largest keys log w - log(-log u), which add Gumbel noise to
// the logarithms (Efraimidis and Spirakis, 2006, in another form). Every log is correctly rounded.
#pragma once

#include "arith/functions/each/log.h"
#include "arith/functions/ladder.h"
#include "arith/random/short_functions.h"
#include "jobs/lines.h"

namespace sb {

struct Candidate {
  double key;  // -infinity for a weight that cannot be drawn
  i64 index;

  SB_INLINE bool precedes(const Candidate& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

// A line starts at a block of its own.
SB_INLINE i64 key_blocks(const Lines& lines) { return (lines.length + 1) / 2; }

// Zero for an invalid weight, after recording the fault.
SB_INLINE double checked_weight(const Buffers& b, int type, const char* from) {
  const double weight = to_nearest_double(type, load_bits(type, from));
  if (weight >= 0 && weight < infinity()) return weight;
  refuse_weights(b);
  return 0;
}

SB_COLD double rounded_log(double x) { return evaluate<Log>(kFloat64, x); }

SB_INLINE double key_of(double weight, double u) {
  return weight > 0 ? rounded_log(weight) - rounded_log(-rounded_log(u)) : -infinity();
}

// Stores the candidate of this rank. Even with no draws, the first must be drawable.
SB_INLINE void store_ranked(const Buffers& b, const Lines& lines, i64 line, i64 rank,
                            const Candidate& candidate) {
  const i64 index = candidate.key > -infinity() ? candidate.index : refuse_weights(b);
  if (rank < lines.draws) lines.store(b, line, rank, index);
}

}  // namespace sb
