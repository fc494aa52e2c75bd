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
    Offsets at[kShare];
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const i64 element = lesser(first + i * kBlock, p.count - 1);
      at[i] =
          p.rank == 1 ? advanced({}, p.axes[0].stride, element) : locate(p.axes, p.rank, element);
    }
    u64 bits[kShare][3];
    SB_UNROLL
    for (int k = 0; k < 3; ++k) {
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) bits[i][k] = reinterpret_cast<u64>(b.in[k]);
      if (p.is_immediate(k)) continue;
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) {
        bits[i][k] = load_bits(SB_ELEMENT, b.in[k] + (k == 0   ? at[i].x
                                                      : k == 1 ? at[i].y
                                                               : at[i].z));
      }
    }
    with_operation(p.operation, [&](auto operation) {
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) {
        const u64 result = apply_to_bits<SB_ELEMENT>(operation.value, bits[i]);
        if (first + i * kBlock < p.count) store_bits(SB_ELEMENT, b.out + at[i].out, result);
      }
    });
  }
}
