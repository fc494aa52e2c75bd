// Full vectors of either float type, with the shuffles that put one line in each lane.
// Include it before arith/fourier, for the reason given in simd.h.
#pragma once

#include "cpu/simd.h"

namespace sb {

using FullFloats = float __attribute__((vector_size(sizeof(Reals))));

#if defined(__AVX512F__)
SB_INLINE FullFloats fused(FullFloats a, FullFloats b, FullFloats c) {
  return _mm512_fmadd_ps(a, b, c);
}
#elif defined(__AVX2__)
SB_INLINE FullFloats fused(FullFloats a, FullFloats b, FullFloats c) {
  return _mm256_fmadd_ps(a, b, c);
}
#elif SB_HAS_FMA
SB_INLINE FullFloats fused(FullFloats a, FullFloats b, FullFloats c) {
  for (int i = 0; i < 4; ++i) c[i] = fused(a[i], b[i], c[i]);
  return c;
}
#else
// The products are exact, and a sum rounded to odd can be rounded again.
SB_COLD FullFloats fused(FullFloats a, FullFloats b, FullFloats c) {
  const Reals low = software::odd_sum(Reals{a[0], a[1]} * Reals{b[0], b[1]}, Reals{c[0], c[1]});
  const Reals high = software::odd_sum(Reals{a[2], a[3]} * Reals{b[2], b[3]}, Reals{c[2], c[3]});
  return FullFloats{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
}
#endif

namespace fft {

// Which lane of two vectors, laid end to end, goes to lane i.
enum Shuffle : int { kEvens, kOdds, kFirstHalves, kSecondHalves };

constexpr int lane_for(Shuffle shuffle, int lanes, int i) {
  return shuffle <= kOdds ? 2 * i + shuffle
                          : i / 2 + i % 2 * lanes + (shuffle == kSecondHalves ? lanes / 2 : 0);
}

template <Shuffle How, class V, int... Lane>
SB_INLINE V shuffled(V a, V b) {
  constexpr int kCount = sizeof(V) / sizeof(a[0]);
  if constexpr (sizeof...(Lane) < kCount) {
    return shuffled<How, V, Lane..., int(sizeof...(Lane))>(a, b);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(a, b, lane_for(How, kCount, Lane)...);
#else
    return __builtin_shuffle(a, b, decltype(a == b){lane_for(How, kCount, Lane)...});
#endif
  }
}

template <class V, int Count>
SB_INLINE void transpose_square(V (&rows)[Count]) {
  SB_UNROLL
  for (int round = 1; round < Count; round *= 2) {
    V mixed[Count];
    SB_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      mixed[2 * i] = shuffled<kFirstHalves>(rows[i], rows[i + Count / 2]);
      mixed[2 * i + 1] = shuffled<kSecondHalves>(rows[i], rows[i + Count / 2]);
    }
    SB_UNROLL
    for (int i = 0; i < Count; ++i) rows[i] = mixed[i];
  }
}

}  // namespace fft
}  // namespace sb
