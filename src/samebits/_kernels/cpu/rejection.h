// Draws by rejection. A task is p.share elements. The first tries of a chunk are made in loops that
// the compiler vectorises, and the elements then take their own paths.
#pragma once

#include "cpu/random_words.h"
#include "jobs/rejection.h"

namespace sb {

template <class Try>
SB_COLD Try retry(const Stream& stream, i64 cell, int attempt) {
  return try_at<Try>(stream, cell, attempt);
}

template <class Try>
SB_COLD void make_tries(Try* __restrict tries, const u64* words, int count) {
  for (int i = 0; i < count; ++i) tries[i] = Try::of(words + 2 * Try::kBlocks * i);
}

template <class Distribution>
void fill_by_rejection(const Buffers& b, const Fill& p, i64 task) {
  using Try = typename Distribution::Try;
  constexpr int kParts = Distribution::kParts, kBlocks = kParts * Try::kBlocks;
  const int type = int(p.type);
  const Stream origin = p.source.origin(b, 0);
  auto own = p.distribution<Distribution>(b, {});
  WordBuffer<u64> words;
  Try tries[kChunkBlocks / Try::kBlocks];
  for (Range rest = Range{0, p.items()}.piece(task, p.share); rest.size() > 0;) {
    const Range items = rest.piece(0, kChunkBlocks / kBlocks);
    rest.begin = items.end;
    int done = 0;
    for_each_segment(items, p.source.rows, p.row_length, [&](Spot at, int count) {
      const Stream stream = p.source.open(b, at.run, origin);
      write_blocks(words.word + 2 * kBlocks * done, stream, at.position * kBlocks, count * kBlocks);
      done += count;
    });
    make_tries(tries, words.word, done * kParts);
    done = 0;
    for_each_segment(items, p.source.rows, p.row_length, [&](Spot at, int count) {
      const Stream stream = p.source.open(b, at.run, origin);
      for (int i = 0; i < count; ++i, ++done) {
        const i64 element = items.begin + done;
        if (p.rank != 0) own = p.distribution<Distribution>(b, locate(p.axes, p.rank, element));
        const auto next = [&](int part, int attempt) {
          if (attempt == 0) return tries[done * kParts + part];
          return retry<Try>(stream, (at.position + i) * kParts + part, attempt);
        };
        store_draw(b, type, element, own.draw(type, next));
      }
    });
  }
}

}  // namespace sb
