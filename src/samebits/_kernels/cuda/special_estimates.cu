// The special functions that have estimates, for float32 operands and results. A thread takes
// kShare elements, a block apart, and goes back to the formula for those that stay unsettled.
#include "arith/special/estimates.h"
#include "cuda/float32_attempt.h"
#include "cuda/grid.h"
#include "jobs/special.h"

using namespace sb;

constexpr int kShare = 4, kResident = 4;

template <class Pointer>
constexpr bool kTakesOne = false;
template <>
constexpr bool kTakesOne<double (*)(double)> = true;

SB_INLINE i64 index_of(int i) { return (i64(blockIdx.x) * kShare + i) * kBlock + threadIdx.x; }

template <auto Function>
SB_COLD void finish_elements(const Buffers& b, const Broadcast& p, u32 unsettled) {
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    const i64 index = index_of(__ffs(unsettled) - 1);
    if (index < p.count) store_special(b, p, locate(p.axes, p.rank, index), Function);
  }
}

template <class Rough, auto Function>
SB_INLINE void several(const Buffers& b, const Broadcast& p) {
  constexpr bool kIsUnary = kTakesOne<decltype(Function)>;
  const auto operand = [&](int k, i64 offset) {
    return p.is_immediate(k) ? bit_cast<float>(u32(reinterpret_cast<u64>(b.in[k])))
                             : read<float>(b.in[k] + offset);
  };
  float x[kShare], y[kShare];
  char* to[kShare];
  const auto load = [&](int i, const Offsets& at) {
    x[i] = operand(0, at.x), y[i] = kIsUnary ? 0 : operand(1, at.y), to[i] = b.out + at.out;
  };
  if (p.rank == 1 && index_of(kShare - 1) < p.count) {
    const Offsets first = advanced({}, p.axes[0].stride, index_of(0));
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) load(i, advanced(first, p.axes[0].stride, i * kBlock));
  } else {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i)
      load(i, locate(p.axes, p.rank, lesser(index_of(i), p.count - 1)));
  }
  u32 unsettled = 0;
  SB_UNROLL
  for (int i = 0; i < kShare; ++i) {
    Settled result;
    if constexpr (kIsUnary) {
      result = attempt_float32<Rough>(double(x[i]));
    } else {
      result = attempt_float32<Rough>(double(x[i]), double(y[i]));
    }
    if (!result.settled) unsettled |= 1u << i;
    if (result.settled && index_of(i) < p.count) write(to[i], u32(result.bits));
  }
  if (unsettled != 0) finish_elements<Function>(b, p, unsettled);
}

SB_KERNEL(special_gammaln, Broadcast, kBlock, kResident) {
  several<special::RoughGammaln, special::gammaln>(b, p);
}
SB_KERNEL(special_lgamma, Broadcast, kBlock, kResident) {
  several<special::RoughGammaln, special::lgamma>(b, p);
}
SB_KERNEL(special_digamma, Broadcast, kBlock, kResident) {
  several<special::RoughDigamma, special::digamma>(b, p);
}
SB_KERNEL(special_polygamma, Broadcast, kBlock, kResident) {
  several<special::RoughPolygamma, special::polygamma>(b, p);
}
SB_KERNEL(special_hurwitz_zeta, Broadcast, kBlock, kResident) {
  several<special::RoughHurwitzZeta, special::hurwitz_zeta>(b, p);
}
SB_KERNEL(special_ndtr, Broadcast, kBlock, kResident) {
  several<special::RoughNdtr, special::ndtr>(b, p);
}
SB_KERNEL(special_log_ndtr, Broadcast, kBlock, kResident) {
  several<special::RoughLogNdtr, special::log_ndtr>(b, p);
}
