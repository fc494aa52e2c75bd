// Which Philox block each draw reads; docs/random.md has the layout.
// Inputs 0, 1 and 2 of every random kernel are the seed, the steps and the streams.
#pragma once

#include "arith/random/philox.h"
#include "jobs/layout.h"

namespace sb {

struct Argument {
  i64 type, immediate, stride;  // an immediate travels as its bits, in place of an address

  SB_INLINE u64 bits(const char* from, i64 offset) const {
    return immediate ? reinterpret_cast<u64>(from) : load_bits(int(type), from + offset);
  }
  SB_INLINE u64 of_row(const char* from, i64 row) const {
    return u64(to_integer(int(type), bits(from, row * stride)));
  }
};

struct Stream {
  static constexpr int kAttemptShift = 48;
  u32 key0, key1;
  u64 id;
  const char* forced;  // for tests: blocks that stand in for the first few
  u64 forced_blocks;

  SB_INLINE Block<u32> unforced_block(u64 position) const {
    return philox(block_of(position, id), key0, key1);
  }
  SB_INLINE Block<u32> block(u64 position) const {
    if (position >= forced_blocks) return unforced_block(position);
    return read<Block<u32>>(forced + 16 * position);
  }
};

// Word `index` of a stream at some attempt. It is out of line because retries are rare.
template <class Word>
SB_COLD Word word_at(Stream stream, u64 index, int attempt) {
  constexpr int n = kWordsInBlock<Word>;
  const u64 position = index / n | u64(attempt) << Stream::kAttemptShift;
  return word_of<Word>(stream.block(position), int(index % n));
}

// _plans.work.draw describes each field.
struct Source {
  i64 method, addressed, rows, forced_blocks;
  Argument seed, step, stream;

  // Stream 0 at this row's step.
  SB_INLINE Stream origin(const Buffers& b, i64 row) const {
    const Block<u32> counter =
        block_of(step.of_row(b.in[1], row), forced_blocks ? 0 : seed.bits(b.in[0], 0));
    const Block<u32> derived = philox(counter, u32(method), u32(addressed));
    return {derived.x[0], derived.x[1], word_of<u64>(derived, 1), b.in[0], u64(forced_blocks)};
  }

  // `first` is origin(b, 0), which serves every row unless each has a step of its own.
  SB_INLINE Stream open(const Buffers& b, i64 row, Stream first) const {
    if (step.stride != 0) first = origin(b, row);
    first.id ^= stream.of_row(b.in[2], row);
    return first;
  }
};

// A flat index among runs of equal length.
struct Spot {
  i64 run, position;

  SB_INLINE Spot(i64 index, i64 runs, i64 length)
      : run(runs == 1 ? 0 : i64(u64(index) / u64(length))), position(index - run * length) {}
};

}  // namespace sb
