// Elementary functions. SB_ELEMENT is the result's type, or kAny for an integer power.
//
// A thread takes kShare elements, in packs of 16 bytes of the result. It tries them all and stores
// them, and only then goes back for the unsettled ones, so the later stages hold no registers of
// the first.
#include "cuda/grid.h"
#include "jobs/evaluation.h"

using namespace sb;

#if SB_ELEMENT < 0

SB_KERNEL(raise_integers, Evaluation, kBlock) {
  if (thread_index() < p.count) integer_power_at(b, p, locate(p.axes, p.rank, thread_index()));
}

#else

constexpr int kSize = size_of(SB_ELEMENT), kPack = 16 / kSize;
constexpr int kShare = SB_SHARE, kPacks = kShare / kPack;

struct alignas(16) Pack {
  u32 word[4];

  SB_INLINE u64 get(int i) const {
    if (kSize == 8) return u64(word[2 * i + 1]) << 32 | word[2 * i];
    return kSize == 4 ? word[i] : u16(word[i / 2] >> (i % 2 * 16));
  }

  // Needs the elements in order.
  SB_INLINE void set(int i, u64 bits) {
    if (kSize == 8) {
      word[2 * i] = u32(bits), word[2 * i + 1] = u32(bits >> 32);
    } else if (kSize == 4 || i % 2 == 0) {
      word[i * kSize / 4] = u32(bits);
    } else {
      word[i / 2] |= u32(bits) << 16;
    }
  }
};

// The place of a thread's element i in the result.
SB_INLINE i64 element_index(int i) {
  return i64(blockIdx.x) * (kShare * kBlock) +
         ((i / kPack * kBlock + threadIdx.x) * kPack + i % kPack);
}

SB_INLINE bool is_whole_and_aligned(const Evaluation& p, const char* address) {
  return (i64(blockIdx.x) + 1) * (kShare * kBlock) <= p.count &&
         reinterpret_cast<u64>(address) % sizeof(Pack) == 0;
}

SB_COLD double convert_other(int type, u64 bits) { return to_double(type, bits); }

SB_COLD i64 offset_among_axes(const Evaluation& p, int operand, i64 index) {
  const Offsets at = locate(p.axes, p.rank, index);
  return operand == 0 ? at.x : at.y;
}

SB_INLINE void load_share(const Buffers& b, const Evaluation& p, int operand,
                          double (&values)[kShare]) {
  const int type = int(p.operand_type[operand]);
  const i64 stride = operand == 0 ? p.axes[0].stride.x : p.axes[0].stride.y;
  const char* from = b.in[operand];
  if (p.rank == 1 && type == SB_ELEMENT && stride == kSize && is_whole_and_aligned(p, from)) {
    Pack packs[kPacks];
    SB_UNROLL
    for (int k = 0; k < kPacks; ++k) packs[k] = read<Pack>(from + element_index(k * kPack) * kSize);
    SB_UNROLL
    for (int i = 0; i < kShare; ++i)
      values[i] = to_double(SB_ELEMENT, packs[i / kPack].get(i % kPack));
    return;
  }
  if (p.is_immediate(operand)) {
    const double value = convert_other(type, p.load(b, operand, 0));
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) values[i] = value;
    return;
  }
  u64 items[kShare];  // offsets, and then bits
  SB_UNROLL
  for (int i = 0; i < kShare; ++i) {
    const i64 index = lesser(element_index(i), p.count - 1);
    items[i] = p.rank == 1 ? index * stride : offset_among_axes(p, operand, index);
  }
  if (type == SB_ELEMENT) {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) items[i] = load_bits(SB_ELEMENT, from + i64(items[i]));
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) values[i] = to_double(SB_ELEMENT, items[i]);
  } else {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) items[i] = load_bits(type, from + i64(items[i]));
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) values[i] = convert_other(type, items[i]);
  }
}

template <class F, class... Doubles>
SB_INLINE Settled attempt_bits(Doubles... x) {
  if constexpr (SB_ELEMENT == kFloat32) {
    // The conversion is the rounding, and takes fewer instructions than NarrowGrid.
    const double rough = F::rough(x...);
    const float inner = float(rough * (1 - kRoughRadius<F>));
    const float outer = float(rough * (1 + kRoughRadius<F>));
    return {bit_cast<u32>(outer), inner == outer};
  } else {
    const Rounded<double> result = attempt<F>(SB_ELEMENT, x...);
    return {encode(SB_ELEMENT, result.value), result.settled};
  }
}

SB_COLD void finish_elements(const Buffers& b, const Evaluation& p, u32 unsettled) {
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    const i64 index = element_index(__ffs(unsettled) - 1);
    if (index < p.count) finish_at(b, p, SB_ELEMENT, locate(p.axes, p.rank, index));
  }
}

SB_KERNEL(evaluate_function, Evaluation, kBlock, 4) {
  double x[kShare], y[kShare] = {};
  load_share(b, p, 0, x);
  Pack packs[kPacks];
  u32 unsettled = p.forced ? (1u << kShare) - 1 : 0;
  with_function(p.operation, [&](auto function) {
    using F = decltype(function);
    if constexpr (kOperands<F> == 2) load_share(b, p, 1, y);
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const Settled result = with_operands(
          function, x[i], y[i], [](auto... operands) { return attempt_bits<F>(operands...); });
      packs[i / kPack].set(i % kPack, result.bits);
      if (!result.settled) unsettled |= 1u << i;
    }
  });
  if (is_whole_and_aligned(p, b.out)) {
    SB_UNROLL
    for (int k = 0; k < kPacks; ++k) write(b.out + element_index(k * kPack) * kSize, packs[k]);
  } else {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const i64 index = element_index(i);
      if (index < p.count)
        store_bits(SB_ELEMENT, b.out + index * kSize, packs[i / kPack].get(i % kPack));
    }
  }
  if (unsettled != 0) finish_elements(b, p, unsettled);
}

#endif
