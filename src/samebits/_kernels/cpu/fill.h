// Arrays of independent draws, in loops written for the compiler to vectorise. A task is p.share
// items, taken in chunks that run across rows, so that short rows fill the vectors too.
#pragma once

#include "cpu/random_words.h"
#include "jobs/fill.h"

namespace sb {

template <class Distribution>
struct Chunk {
  using Word = typename Distribution::Word;
  static constexpr int kInBlock = kWordsInBlock<Word>;
  WordBuffer<Word> words;
  alignas(64) typename Distribution::Variate variates[kChunkBlocks * kInBlock];
  alignas(64) Word bits[kChunkBlocks * kInBlock];

  // Returns whether any is rare.
  SB_INLINE bool make_variates(const Distribution distribution, int count) {
    for (int i = 0; i < count; i += 2) {
      const auto pair = Distribution::variates(words.word[i], words.word[i + 1]);
      variates[i] = pair.first, variates[i + 1] = pair.second;
    }
    // In a loop of its own, as SSE2 cannot vectorise these comparisons.
    Word rare = 0;
    for (int i = 0; i < count; i += 2) {
      const Word a = words.word[i], b = words.word[i + 1];
      rare |= Word(distribution.is_rare(a, a)) | Word(distribution.is_rare(a, b));
    }
    return rare != 0;
  }

  template <int Type>
  SB_INLINE void finish_as(const Distribution distribution, int count) {
    for (int i = 0; i < count; ++i) bits[i] = distribution.finish(Type, variates[i]);
  }

  SB_INLINE void finish(const Distribution& distribution, int type, int count) {
    if (sizeof(Word) == 8) return finish_as<kFloat64>(distribution, count);
    if (type == kFloat16) return finish_as<kFloat16>(distribution, count);
    if (type == kBfloat16) return finish_as<kBfloat16>(distribution, count);
    finish_as<kFloat32>(distribution, count);
  }

  SB_INLINE bool is_rare(const Distribution& distribution, int i) const {
    return distribution.is_rare(words.word[i & ~1], words.word[i]);
  }
};

template <class Word>
SB_INLINE void store_narrowed(char* __restrict to, int size, const Word* bits, int count) {
  const auto store_as = [&](auto element) {
    for (int i = 0; i < count; ++i) write(to + i * sizeof element, decltype(element)(bits[i]));
  };
  if (size == sizeof(Word)) return void(__builtin_memcpy(to, bits, size_t(count) * size));
  size == 1 ? store_as(u8()) : size == 2 ? store_as(u16()) : store_as(u32());
}

template <class Distribution>
void fill(const Buffers& b, const Fill& p, i64 task) {
  constexpr int n = Chunk<Distribution>::kInBlock;
  const int type = int(p.type), size = size_of(type);
  const Stream origin = p.source.origin(b, 0);
  const auto common = p.distribution<Distribution>(b, {});
  Chunk<Distribution> chunk;
  for (Range rest = Range{0, p.items()}.piece(task, p.share); rest.size() > 0;) {
    const Range items = rest.piece(0, kChunkBlocks);
    rest.begin = items.end;
    int first = 0;
    for_each_segment(items, p.source.rows, p.row_blocks, [&](Spot at, int blocks) {
      write_blocks(chunk.words.word + first, p.source.open(b, at.run, origin), at.position, blocks);
      first += blocks * n;
    });
    const bool any_rare = chunk.make_variates(common, first);
    if (p.rank == 0) chunk.finish(common, type, first);
    first = 0;
    for_each_segment(items, p.source.rows, p.row_blocks, [&](Spot at, int blocks) {
      const i64 in_row = at.position * n, element = at.run * p.row_length + in_row;
      const int count = int(lesser<i64>(blocks * n, p.row_length - in_row));
      for (int i = 0; (p.rank != 0 || any_rare) && i < count; ++i) {
        const auto own = p.rank == 0
                             ? common
                             : p.distribution<Distribution>(b, locate(p.axes, p.rank, element + i));
        chunk.bits[first + i] =
            chunk.is_rare(own, first + i)
                ? draw_slowly(own, type, p.source.open(b, at.run, origin), in_row + i)
                : own.finish(type, chunk.variates[first + i]);
      }
      store_narrowed(b.out + element * size, size, chunk.bits + first, count);
      first += blocks * n;
    });
  }
}

}  // namespace sb
