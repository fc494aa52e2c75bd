// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
// 2011). A Lane is one 32-bit word or, on the CPU, many of them (cpu/random_words.h).
#pragma once

#include "arith/config.h"

namespace sb {

template <class T>
struct Two {
  T first, second;
};

template <class Lane>
struct Block {
  Lane x[4];
};

// The low half of the product, then the high.
SB_INLINE Two<u32> multiply_wide(u32 x, u32 factor) {
  const u64 product = u64(x) * factor;
  return {u32(product), u32(product >> 32)};
}

template <class Lane>
SB_INLINE Block<Lane> philox(Block<Lane> c, u32 key0, u32 key1) {
  SB_UNROLL
  for (int round = 0; round < 10; ++round, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
    const Two<Lane> p = multiply_wide(c.x[0], 0xd2511f53), q = multiply_wide(c.x[2], 0xcd9e8d57);
    c = {{q.second ^ (c.x[1] ^ key0), q.first, p.second ^ (c.x[3] ^ key1), p.first}};
  }
  return c;
}

SB_INLINE Block<u32> block_of(u64 low, u64 high) {
  return {{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}};
}

template <class Word>
constexpr int kWordsInBlock = 16 / sizeof(Word);

template <class Word>
SB_INLINE Word word_of(const Block<u32>& block, int index) {
  if constexpr (sizeof(Word) == 4) return block.x[index];
  return Word(u64(block.x[2 * index + 1]) << 32 | block.x[2 * index]);
}

}  // namespace sb
