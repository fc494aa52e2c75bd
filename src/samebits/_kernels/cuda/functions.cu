// One elementary function, the only one in SB_EACH_FUNCTION. SB_ELEMENT is the result's type.
//
// A thread takes SB_ROUNDS packs of SB_PACK neighbouring elements, and loads each while it works on
// the one before. It goes back for unsettled elements at the end, so the later stages compete with
// the first for no registers.
#include "cuda/float32_attempt.h"
#include "cuda/grid.h"
#include "jobs/evaluation.h"

using namespace sb;

#define SB_STRUCT(name, Struct) Struct
using Function = SB_EACH_FUNCTION(SB_STRUCT);

constexpr int kSize = size_of(SB_ELEMENT), kPack = SB_PACK, kRounds = SB_ROUNDS;
constexpr int kPerRound = kPack * kBlock, kPerBlock = kRounds * kPerRound;
static_assert(kRounds * kPack <= 32, "each element has a bit in one word");

struct alignas(kPack* kSize) Pack {
  u32 word[kPack * kSize / 4];

  SB_INLINE u64 get(int i) const {
    if constexpr (kSize == 8) return u64(word[2 * i + 1]) << 32 | word[2 * i];
    return kSize == 4 ? word[i] : u16(word[i / 2] >> (i % 2 * 16));
  }

  // Needs the elements in order.
  SB_INLINE void set(int i, u64 bits) {
    if constexpr (kSize == 8) {
      word[2 * i] = u32(bits), word[2 * i + 1] = u32(bits >> 32);
    } else if (kSize == 4 || i % 2 == 0) {
      word[i * kSize / 4] = u32(bits);
    } else {
      word[i / 2] |= u32(bits) << 16;
    }
  }
};

// The place in the result of this thread's pack.
SB_INLINE i64 first_of_pack(int round) {
  return i64(blockIdx.x) * kPerBlock + (round * kPerRound + threadIdx.x * kPack);
}

// Whether the whole block can move packs at this address.
SB_INLINE bool takes_packs(const Evaluation& p, const char* address) {
  return (i64(blockIdx.x) + 1) * kPerBlock <= p.count &&
         reinterpret_cast<u64>(address) % sizeof(Pack) == 0;
}

// One operand, of any type and strides.
template <int K>
struct Source {
  bool packed;
  Pack next;

  static SB_INLINE i64 of(const Offsets& offsets) { return K == 0 ? offsets.x : offsets.y; }

  static SB_INLINE bool is_packed(const Buffers& b, const Evaluation& p) {
    return p.rank == 1 && p.operand_type[K] == SB_ELEMENT && of(p.axes[0].stride) == kSize &&
           takes_packs(p, b.in[K]);
  }

  SB_INLINE Source(const Buffers& b, const Evaluation& p) : packed(is_packed(b, p)), next() {
    if (packed) next = read<Pack>(b.in[K] + first_of_pack(0) * kSize);
  }

  SB_INLINE void take(const Buffers& b, const Evaluation& p, int round, double (&values)[kPack]) {
    if (!packed) return gather(b, p, first_of_pack(round), values);
    SB_UNROLL
    for (int i = 0; i < kPack; ++i) values[i] = to_double(SB_ELEMENT, next.get(i));
    if (round + 1 < kRounds) next = read<Pack>(b.in[K] + first_of_pack(round + 1) * kSize);
  }

  static SB_COLD double convert(int type, u64 bits) { return to_double(type, bits); }
  static SB_COLD i64 offset_of(const Evaluation& p, i64 index) {
    return of(locate(p.axes, p.rank, index));
  }

  // A pack that lies along the first axis takes one division. Needs first < p.count.
  static SB_INLINE void find(const Buffers& b, const Evaluation& p, i64 first,
                             const char* (&from)[kPack]) {
    const i64 extent = p.axes[0].extent, stride = of(p.axes[0].stride);
    const i64 line = p.rank == 1 ? 0 : i64(u64(first) / u64(extent)),
              column = first - line * extent;
    if (column + kPack <= extent) {
      const i64 start = p.rank <= 2 ? line * of(p.axes[1].stride) : offset_of(p, line * extent);
      SB_UNROLL
      for (int i = 0; i < kPack; ++i) from[i] = b.in[K] + start + (column + i) * stride;
    } else {
      SB_UNROLL
      for (int i = 0; i < kPack; ++i)
        from[i] = b.in[K] + offset_of(p, lesser(first + i, p.count - 1));
    }
  }

  static SB_INLINE void gather(const Buffers& b, const Evaluation& p, i64 first,
                               double (&values)[kPack]) {
    const int type = int(p.operand_type[K]);
    u64 bits[kPack];
    if (p.is_immediate(K)) {
      SB_UNROLL
      for (int i = 0; i < kPack; ++i) bits[i] = reinterpret_cast<u64>(b.in[K]);
    } else {
      const char* from[kPack];
      find(b, p, first, from);
      if (type == SB_ELEMENT) {
        SB_UNROLL
        for (int i = 0; i < kPack; ++i) bits[i] = load_bits(SB_ELEMENT, from[i]);
      } else {
        SB_UNROLL
        for (int i = 0; i < kPack; ++i) bits[i] = load_bits(type, from[i]);
      }
    }
    SB_UNROLL
    for (int i = 0; i < kPack; ++i) {
      values[i] = type == SB_ELEMENT ? to_double(SB_ELEMENT, bits[i]) : convert(type, bits[i]);
    }
  }
};

template <class F, class... Doubles>
SB_INLINE Settled attempt_bits(Doubles... x) {
  if constexpr (SB_ELEMENT == kFloat32) {
    return attempt_float32<F>(x...);
  } else {
    const Rounded<double> result = attempt<F>(SB_ELEMENT, x...);
    return {encode(SB_ELEMENT, result.value), result.settled};
  }
}

SB_COLD void finish_elements(const Buffers& b, const Evaluation& p, u32 unsettled) {
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    const int i = __ffs(unsettled) - 1;
    const i64 index = first_of_pack(i / kPack) + i % kPack;
    if (index < p.count) finish_at<Function>(b, p, SB_ELEMENT, locate(p.axes, p.rank, index));
  }
}

// The usual case: one packed operand and a packed result. Two packs at a time share the
// instructions that make each constant. Returns a bit for each unsettled element.
template <class F>
SB_INLINE u32 attempt_packs(const Buffers& b) {
  constexpr int kAtOnce = 2;
  static_assert(kRounds % kAtOnce == 0);
  const i64 start = first_of_pack(0) * kSize;
  const Pack* from = reinterpret_cast<const Pack*>(b.in[0] + start);
  Pack* to = reinterpret_cast<Pack*>(b.out + start);
  Pack next[kAtOnce];
  SB_UNROLL
  for (int k = 0; k < kAtOnce; ++k) next[k] = from[k * kBlock];
  u32 unsettled = 0;
  SB_NO_UNROLL
  for (int round = 0; round < kRounds; round += kAtOnce, to += kAtOnce * kBlock) {
    double x[kAtOnce * kPack];
    SB_UNROLL
    for (int i = 0; i < kAtOnce * kPack; ++i)
      x[i] = to_double(SB_ELEMENT, next[i / kPack].get(i % kPack));
    from += kAtOnce * kBlock;
    if (round + kAtOnce < kRounds) {
      SB_UNROLL
      for (int k = 0; k < kAtOnce; ++k) next[k] = from[k * kBlock];
    }
    Pack results[kAtOnce];
    u32 missed = 0;
    SB_UNROLL
    for (int i = 0; i < kAtOnce * kPack; ++i) {
      const Settled result = attempt_bits<F>(x[i]);
      results[i / kPack].set(i % kPack, result.bits);
      if (!result.settled) missed |= 1u << i;
    }
    unsettled |= missed << round * kPack;
    SB_UNROLL
    for (int k = 0; k < kAtOnce; ++k) to[k * kBlock] = results[k];
  }
  return unsettled;
}

// Whether the results lie side by side, in the order of their indices.
SB_INLINE bool has_dense_result(const Evaluation& p) {
  i64 step = kSize;
  SB_NO_UNROLL
  for (int k = 0; k < p.rank; step *= p.axes[k++].extent) {
    if (p.axes[k].stride.out != step) return p.count == 1;
  }
  return true;
}

SB_COLD void store_strided(const Buffers& b, const Evaluation& p, i64 index, u64 bits) {
  store_bits(SB_ELEMENT, b.out + locate(p.axes, p.rank, index).out, bits);
}

// The same for any operands and any destination.
template <class F>
SB_INLINE u32 attempt_elements(const Buffers& b, const Evaluation& p) {
  Source<0> first(b, p);
  Source<1> second(b, p);
  const bool dense = has_dense_result(p), stores_packs = dense && takes_packs(p, b.out);
  u32 unsettled = 0;
  SB_NO_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const i64 start = first_of_pack(round);
    if (start >= p.count) break;
    double x[kPack], y[kPack] = {};
    first.take(b, p, round, x);
    Pack results;
    u32 missed = 0;
    if constexpr (kOperands<F> == 2) second.take(b, p, round, y);
    SB_UNROLL
    for (int i = 0; i < kPack; ++i) {
      const Settled result = with_operands(
          F{}, x[i], y[i], [](auto... operands) { return attempt_bits<F>(operands...); });
      results.set(i, result.bits);
      if (!result.settled) missed |= 1u << i;
    }
    unsettled |= missed << round * kPack;
    if (stores_packs) {
      write(b.out + start * kSize, results);
    } else {
      SB_UNROLL
      for (int i = 0; i < kPack; ++i) {
        if (start + i >= p.count) continue;
        if (dense) {
          store_bits(SB_ELEMENT, b.out + (start + i) * kSize, results.get(i));
        } else {
          store_strided(b, p, start + i, results.get(i));
        }
      }
    }
  }
  return unsettled;
}

template <class F>
SB_INLINE u32 attempt_share(const Buffers& b, const Evaluation& p) {
  if constexpr (kOperands<F> == 1) {
    const bool stores_packs = p.axes[0].stride.out == kSize && takes_packs(p, b.out);
    if (Source<0>::is_packed(b, p) && stores_packs) return attempt_packs<F>(b);
  }
  return attempt_elements<F>(b, p);
}

SB_KERNEL(evaluate_function, Evaluation, kBlock, 4) {
  const u32 unsettled = p.forced ? ~0u >> (32 - kRounds * kPack) : attempt_share<Function>(b, p);
  if (unsettled != 0) finish_elements(b, p, unsettled);
}
