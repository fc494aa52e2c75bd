// Finishes four neighbouring outputs of a narrow type at once.
#pragma once

#include "jobs/reduction.h"

namespace sb {

// Four elements of Size bytes as they lie in memory.
template <int Size>
struct alignas(4 * Size) Four {
  u32 word[Size];

  SB_INLINE u32 bits(int i) const {
    if constexpr (Size == 4) return word[i];
    return word[i / 2] >> 16 * (i % 2) & 0xffff;
  }
  SB_INLINE static Four of(const u32 (&bits)[4]) {
    Four four;
    SB_UNROLL
    for (int i = 0; i < Size; ++i)
      four.word[i] = Size == 4 ? bits[i] : bits[2 * i % 4] | bits[(2 * i + 1) % 4] << 16;
    return four;
  }
};

// A quicker test for bfloat16, which leaves open whatever comes near a tie. Rounding to float32
// is monotonic and keeps ties, so the interval holds none unless its rounded ends do.
SB_INLINE bool is_clearly_rounded(const Interval<double>& x, u32& bits) {
  const float lower = float(x.middle - x.radius), upper = float(x.middle + x.radius);
  const u32 one = bit_cast<u32>(lower), other = bit_cast<u32>(upper);
  bits = (greater(one, other) + 0x8000) >> 16;
  return lower <= upper && bits == (lesser(one, other) + 0x7fff) >> 16;
}

// The outputs lie along the first kept axis, and `count` of them exist. Returns a mask of those
// that stay unsettled. Type is that of the result and of any addend.
template <int Type>
SB_INLINE u32 store_four(const Buffers& b, const Reduction& p, const Offsets& at,
                         Interval<double> (&sums)[4], int count) {
  const Offsets& across = p.axes[0].stride;
  if (p.addend_type != kAny) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      sums[i].add(load_double(Type, b.in[kAddend] + at.z + lesser(i, count - 1) * across.z));
  }
  u32 bits[4], settled = 0;
  if constexpr (Type == kBfloat16) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i) settled |= u32(is_clearly_rounded(sums[i], bits[i])) << i;
  }
  if (settled != 15) {
    settled = 0;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Settled result = settle_interval(Type, sums[i]);
      bits[i] = u32(result.bits), settled |= u32(result.settled) << i;
    }
  }
  using Whole = Four<size_of(Type)>;
  char* out = b.out + at.out;
  if (count == 4 && across.out == size_of(Type) &&
      reinterpret_cast<u64>(out) % sizeof(Whole) == 0) {
    write(out, Whole::of(bits));
  } else {
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i < count) store_bits(Type, out + i * across.out, bits[i]);
    }
  }
  return ~(p.skips_fast_pass ? 0 : settled) & ((1u << count) - 1);
}

}  // namespace sb
