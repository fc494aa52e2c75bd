// Elementwise arithmetic. SB_ELEMENT is the type of every operand and of the result, or kAny.
// A thread takes kShare elements.
#include "cuda/grid.h"
#include "jobs/elementwise.h"

using namespace sb;

constexpr int kShare = 4;

template <int Type>
SB_INLINE u64 apply_to_bits(int operation, const u64 (&bits)[3]) {
  if constexpr (Type == kFloat32) {
    const auto value = [&](int k) { return bit_cast<float>(u32(bits[k])); };
    return apply_in(Type, operation, value(0), value(1), value(2));
  }
  const auto value = [&](int k) { return to_double(Type, bits[k]); };
  return apply_in(Type, operation, value(0), value(1), value(2));
}

SB_KERNEL(elementwise, Elementwise, kBlock) {
  const i64 first = i64(blockIdx.x) * (kShare * kBlock) + threadIdx.x;
  if constexpr (SB_ELEMENT == kAny) {
    SB_NO_UNROLL
    for (int i = 0; i < kShare && first + i * kBlock < p.count; ++i) {
      apply_mixed_at(b, p, locate(p.axes, p.rank, first + i * kBlock));
    }
  } else {
    // All loads come before the first store, so that they are in flight together.
    u64 bits[kShare][3];
    i64 out[kShare];
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const Offsets at = locate(p.axes, p.rank, lesser(first + i * kBlock, p.count - 1));
      bits[i][0] = p.load<SB_ELEMENT>(b, 0, at.x);
      bits[i][1] = p.load<SB_ELEMENT>(b, 1, at.y);
      bits[i][2] = p.load<SB_ELEMENT>(b, 2, at.z);
      out[i] = at.out;
    }
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const u64 result = apply_to_bits<SB_ELEMENT>(int(p.operation), bits[i]);
      if (first + i * kBlock < p.count) store_bits(SB_ELEMENT, b.out + out[i], result);
    }
  }
}
