// Runs of Philox blocks, many at a time.
#pragma once

#include "cpu/simd.h"
#include "jobs/streams.h"

namespace sb {

constexpr int kChunkBlocks = 256;

#ifdef __AVX2__
using Words = u64 __attribute__((vector_size(8 * kLanes)));

// Each 32-bit word sits in the low half of a lane, under bits that the multiplier ignores.
// Several vectors hide its latency.
struct ManyWords {
  static constexpr int kVectors = 2, kCount = kVectors * kLanes;
  Words vector[kVectors];

  template <class Make>
  SB_INLINE static ManyWords of(Make make) {
    return {{make(0), make(1)}};
  }
  SB_INLINE ManyWords operator^(const ManyWords& other) const {
    return of([&](int i) { return vector[i] ^ other.vector[i]; });
  }
  SB_INLINE ManyWords operator^(u32 key) const {
    return of([&](int i) { return vector[i] ^ u64(key); });
  }
};

// Blocks go to the lanes in the order that unpacking two vectors undoes.
#ifdef __AVX512F__
constexpr Words kLaneBlocks = {0, 4, 1, 5, 2, 6, 3, 7};
SB_INLINE Words multiply_low_halves(Words x, Words y) {
  return Words(_mm512_maskz_mul_epu32(kAllLanes, __m512i(x), __m512i(y)));
}
SB_INLINE Two<Words> unpack(Words x, Words y) {
  return {Words(_mm512_maskz_unpacklo_epi64(kAllLanes, __m512i(x), __m512i(y))),
          Words(_mm512_maskz_unpackhi_epi64(kAllLanes, __m512i(x), __m512i(y)))};
}
#else
constexpr Words kLaneBlocks = {0, 2, 1, 3};
SB_INLINE Words multiply_low_halves(Words x, Words y) {
  return Words(_mm256_mul_epu32(__m256i(x), __m256i(y)));
}
SB_INLINE Two<Words> unpack(Words x, Words y) {
  return {Words(_mm256_unpacklo_epi64(__m256i(x), __m256i(y))),
          Words(_mm256_unpackhi_epi64(__m256i(x), __m256i(y)))};
}
#endif

SB_INLINE Two<ManyWords> multiply_wide(const ManyWords& x, u32 factor) {
  const ManyWords product =
      ManyWords::of([&](int i) { return multiply_low_halves(x.vector[i], Words{} + factor); });
  return {product, ManyWords::of([&](int i) { return product.vector[i] >> 32; })};
}

SB_INLINE void write_many_blocks(char* to, const Stream& stream, u64 position) {
  const auto positions = [&](int i) { return kLaneBlocks + (position + i * kLanes); };
  const Block<ManyWords> counter = {
      {ManyWords::of(positions), ManyWords::of([&](int i) { return positions(i) >> 32; }),
       ManyWords::of([&](int) { return Words{} + stream.id; }),
       ManyWords::of([&](int) { return Words{} + (stream.id >> 32); })}};
  const Block<ManyWords> c = philox(counter, stream.key0, stream.key1);
  SB_UNROLL
  for (int i = 0; i < ManyWords::kVectors; ++i) {
    const auto joined = [&](int k) {
      return (c.x[k].vector[i] & 0xffffffff) | c.x[k + 1].vector[i] << 32;
    };
    const Two<Words> blocks = unpack(joined(0), joined(2));
    write(to + 2 * i * sizeof(Words), blocks.first);
    write(to + (2 * i + 1) * sizeof(Words), blocks.second);
  }
}
#endif

template <class Word>
struct WordBuffer {
  static constexpr int kSpare = 16;  // blocks that a vector may write past the last one asked for
  alignas(64) Word word[(kChunkBlocks + kSpare) * kWordsInBlock<Word>];
};

// Writes `count` blocks into a WordBuffer.
SB_COLD void write_blocks(void* buffer, Stream stream, u64 position, int count) {
  char* to = static_cast<char*>(buffer);
  int done = 0;
#ifdef __AVX2__
  for (; position >= stream.forced_blocks && done < count - 1; done += ManyWords::kCount) {
    write_many_blocks(to + 16 * done, stream, position + done);
  }
#endif
  for (; done < count; ++done) write(to + 16 * done, stream.block(position + done));
}

// Calls visit(spot, count) for pieces of the items that each lie in one run and fit a WordBuffer.
template <class Visit>
SB_INLINE void for_each_segment(Range items, i64 runs, i64 length, Visit visit) {
  for (Spot at(items.begin, runs, length); items.size() > 0;) {
    const int count = int(lesser<i64>(lesser(length - at.position, items.size()), kChunkBlocks));
    visit(at, count);
    items.begin += count, at.position += count;
    if (at.position == length) ++at.run, at.position = 0;
  }
}

}  // namespace sb
