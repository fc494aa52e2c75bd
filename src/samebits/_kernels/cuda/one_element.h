// Sums one element of a product of narrow floats (SB_ELEMENT), term by term.
#pragma once

#include "cuda/patch.h"

namespace sb {

// This lane's share of those terms, added with two-sum.
SB_INLINE Tally<double, kProducts> careful_share(const Buffers& b, const Reduction& r,
                                                 const Offsets& at, Range terms, Lane lane) {
  Tally<double, kProducts> tally{};
  read_dense<SB_ELEMENT, 16, 4>(b, r, true, at, terms, lane, [&](const auto& batch) {
    SB_UNROLL
    for (int i = 0; i < batch.size; ++i)
      tally.sum[0].add(double(widen(u32(batch.x[i]))) * widen(u32(batch.y[i])));
  });
  return tally;
}

constexpr int kNarrowWords = 32;  // hold any exact sum of narrow floats and their products

// The exact route, in one thread.
SB_COLD void store_exact_sum(const Buffers& b, const Reduction& r, Offsets at) {
  i64 words[kNarrowWords] = {};
  ExactTally tally(r, words, 1);
  deposit_terms<SB_ELEMENT, kProducts, 1>(b, r, at, {0, r.length}, {0, 1}, tally.sum,
                                          tally.squares);
  store_exact(b, r, at, tally);
}

}  // namespace sb
