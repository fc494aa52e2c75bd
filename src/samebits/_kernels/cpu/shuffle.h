// Permutations. A task is p.share rows.
#pragma once

#include "cpu/random_words.h"
#include "jobs/shuffle.h"

namespace sb {

template <class Index>
SB_INLINE void shuffle_row(Index* row, i64 length, const Stream& stream) {
  for (i64 i = 0; i < length; ++i) row[i] = Index(i);
  WordBuffer<u64> partners;
  for (i64 chunk = (length - 1) / (2 * kChunkBlocks); chunk >= 0; --chunk) {
    const Range places = Range{0, length}.piece(chunk, 2 * kChunkBlocks);
    const int count = int(places.size());
    write_blocks(partners.word, stream, places.begin / 2, (count + 1) / 2);
    for (int k = 0; k < count; ++k) {
      partners.word[k] = partner_of(stream, places.begin + k, partners.word[k]);
      __builtin_prefetch(row + partners.word[k]);
    }
    for (int k = count - 1; k >= 0; --k) {
      const Index own = row[places.begin + k];
      row[places.begin + k] = row[partners.word[k]];
      row[partners.word[k]] = own;
    }
  }
}

inline void shuffle(const Buffers& b, const Shuffle& p, i64 task) {
  const Range rows = Range{0, p.source.rows}.piece(task, p.share);
  const Stream origin = p.source.origin(b, 0);
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const Stream stream = p.source.open(b, row, origin);
    if (p.type == kInt64) {
      shuffle_row(reinterpret_cast<i64*>(b.out) + row * p.length, p.length, stream);
    } else {
      shuffle_row(reinterpret_cast<int*>(b.out) + row * p.length, p.length, stream);
    }
  }
}

}  // namespace sb
