// Drawing without replacement. A task is p.share lines, and keeps the best candidates in a heap of
// its own, with the worst of them at the root.
#pragma once

#include "cpu/random_words.h"
#include "jobs/distinct.h"

namespace sb {

struct Distinct {
  Lines lines;
  i64 kept, share;
};

// Puts a candidate in place of the root.
SB_INLINE void sink(Candidate* heap, i64 size, const Candidate candidate) {
  i64 at = 0;
  for (i64 child = 1; child < size; at = child, child = 2 * child + 1) {
    child += child + 1 < size && heap[child].precedes(heap[child + 1]);
    if (!candidate.precedes(heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = candidate;
}

// A number such that w < it (1 - u) proves that the key is below `key`, without a logarithm.
// As -log u > 1 - u, the exact key is below log(w / (1 - u)), and a computed one is within 2^-41 of
// it. With key / log 2 = e + f, the series gives less than 2^f, and the margin covers all
// roundings.
SB_INLINE double hopeless_below(double key) {
  if (!(key > -600)) return 0;
  const double binades = lesser(key, 700.0) * 0x1.71547652b82fep0;
  const int e = int(binades + 1024) - 1024;
  const double x = (binades - e) * 0x1.62e42fefa39efp-1;
  return power_of_two(e) * (1 + x * (1 + x * (0.5 + x / 6))) * (1 - 0x1p-30);
}

inline void draw_distinct(const Buffers& b, const Distinct& p, i64 task) {
  const Lines& lines = p.lines;
  const Stream origin = lines.source.origin(b, 0);
  const Range mine = Range{0, lines.count}.piece(task, p.share);
  Candidate* heap = b.scratch<Candidate>(0) + task * p.kept;
  WordBuffer<u64> r;
  for (i64 line = mine.begin; line < mine.end; ++line) {
    const Spot in_row(line, lines.source.rows, lines.in_row);
    const Stream stream = lines.source.open(b, in_row.run, origin);
    const char* weights = lines.weights(b, line);
    for (i64 k = 0; k < p.kept; ++k) heap[k] = {-infinity(), -1};
    double hopeless = 0;
    for_each_segment({0, key_blocks(lines)}, 1, key_blocks(lines), [&](Spot at, int blocks) {
      write_blocks(r.word, stream, in_row.position * key_blocks(lines) + at.position, blocks);
      const i64 first = 2 * at.position, end = lesser(first + 2 * blocks, lines.length);
      for (i64 i = first; i < end; ++i) {
        const double weight = checked_weight(b, int(lines.type), weights + i * lines.stride);
        const double u = open_uniform(r.word[i - first]);
        if (weight <= hopeless * (1 - u)) continue;
        const Candidate candidate = {key_of(weight, u), i};
        if (!candidate.precedes(heap[0])) continue;
        sink(heap, p.kept, candidate);
        hopeless = hopeless_below(heap[0].key);
      }
    });
    for (i64 rank = p.kept - 1; rank >= 0; --rank) {
      store_ranked(b, lines, line, rank, heap[0]);
      sink(heap, rank, heap[rank]);
    }
  }
}

}  // namespace sb
