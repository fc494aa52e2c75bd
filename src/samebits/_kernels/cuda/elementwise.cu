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

// As `locate`, but an axis at a time, so that a thread's elements share the work of its division.
template <class Index>
SB_INLINE void locate_share(const Elementwise& p, i64 first, Offsets (&at)[kShare]) {
  Index left[kShare];
  SB_UNROLL
  for (int i = 0; i < kShare; ++i) left[i] = Index(lesser(first + i * kBlock, p.count - 1));
  const int last = int(p.rank) - 1;
  SB_NO_UNROLL
  for (int k = 0; k < last; ++k) {
    const Axis axis = p.axes[k];
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const Index rest = left[i] / Index(axis.extent);
      at[i] = advanced(at[i], axis.stride, Index(left[i] - rest * Index(axis.extent)));
      left[i] = rest;
    }
  }
  SB_UNROLL
  for (int i = 0; i < kShare; ++i) at[i] = advanced(at[i], p.axes[last].stride, left[i]);
}

SB_KERNEL(elementwise, Elementwise, kBlock) {
  const i64 first = i64(blockIdx.x) * (kShare * kBlock) + threadIdx.x;
  if constexpr (SB_ELEMENT == kAny) {
    SB_NO_UNROLL
    for (int i = 0; i < kShare && first + i * kBlock < p.count; ++i) {
      apply_mixed_at(b, p, locate(p.axes, p.rank, first + i * kBlock));
    }
  } else {
    Offsets at[kShare] = {};
    p.count >> 32 == 0 ? locate_share<u32>(p, first, at) : locate_share<u64>(p, first, at);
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
