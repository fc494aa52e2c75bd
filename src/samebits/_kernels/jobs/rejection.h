// Arrays of draws by rejection. They are a Fill whose item is an element, and each part of an
// element has a cell of whole Philox blocks to itself, at every try.
#pragma once

#include "arith/random/counts.h"
#include "jobs/fill.h"

namespace sb {

template <class Try>
SB_INLINE Try try_at(const Stream& stream, i64 cell, int attempt) {
  u64 words[2 * Try::kBlocks];
  SB_UNROLL
  for (int k = 0; k < Try::kBlocks; ++k) {
    const Block<u32> block =
        stream.block(u64(cell * Try::kBlocks + k) | u64(attempt) << Stream::kAttemptShift);
    words[2 * k] = word_of<u64>(block, 0), words[2 * k + 1] = word_of<u64>(block, 1);
  }
  return Try::of(words);
}

SB_INLINE void store_draw(const Buffers& b, int type, i64 element, u64 bits) {
  store_bits(type, b.out + element * size_of(type), bits);
}
// A Dirichlet draw's components wait in the workspace for `normalise`.
SB_INLINE void store_draw(const Buffers& b, int, i64 element, Tilted component) {
  b.scratch<Tilted>(0)[element] = component;
}

// The second step of Dirichlet draws. An item is a line of `length` components.
struct Simplex {
  i64 type, length, lines, share;

  SB_INLINE i64 items() const { return lines; }
};

SB_INLINE void normalise_line(const Buffers& b, const Simplex& p, i64 line) {
  const int type = int(p.type);
  Tilted* parts = b.scratch<Tilted>(0) + line * p.length;
  Proportions all = {parts[0]};
  i64 positive = 0;
  for (i64 k = 0; k < p.length; ++k) all.include(parts[k]), positive += parts[k].g > 0;
  if (positive == 0) set_flag(b.fault, kBadParameters);
  double total = 0;
  for (i64 k = 0; k < p.length; ++k) total += parts[k].t = all.weight(parts[k]);
  const double greatest = positive > 1 ? below_one(type) : 1;
  for (i64 k = 0; k < p.length; ++k) {
    const u64 bits = parts[k].g > 0 ? rounded_inside(type, parts[k].t / total, greatest) : 0;
    store_draw(b, type, line * p.length + k, bits);
  }
}

}  // namespace sb
