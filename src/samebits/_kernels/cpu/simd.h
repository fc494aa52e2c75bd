// A vector of doubles, and the overloads that let arith/ run on it.
// Include it before arith/'s templates: built-in vectors have no argument-dependent lookup.
#pragma once

#include "arith/config.h"

namespace sb {

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif

using Reals = double __attribute__((vector_size(8 * kLanes)));
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Mask = decltype(Reals{} == Reals{});
using FloatMask = decltype(Floats{} == Floats{});

constexpr u32 kAllLanes = (1u << kLanes) - 1;

// The vector of lane(0), lane(1), ...
template <class Lane>
SB_INLINE Reals from_lanes(Lane lane) {
#if defined(__AVX512F__)
  return Reals{lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)};
#elif defined(__AVX2__)
  return Reals{lane(0), lane(1), lane(2), lane(3)};
#else
  return Reals{lane(0), lane(1)};
#endif
}

#if defined(__AVX512F__)
SB_INLINE Reals fused(Reals a, Reals b, Reals c) { return _mm512_fmadd_pd(a, b, c); }
SB_INLINE Reals root(Reals x) { return _mm512_maskz_sqrt_pd(kAllLanes, x); }
SB_INLINE Reals widen(Floats x) { return _mm512_maskz_cvtps_pd(kAllLanes, x); }
SB_INLINE u32 lanes_of(Mask mask) { return _mm512_movepi64_mask(__m512i(mask)); }
SB_INLINE u32 lanes_of(FloatMask mask) { return _mm256_movepi32_mask(__m256i(mask)); }
#elif defined(__AVX2__)
SB_INLINE Reals fused(Reals a, Reals b, Reals c) { return _mm256_fmadd_pd(a, b, c); }
SB_INLINE Reals root(Reals x) { return _mm256_sqrt_pd(x); }
SB_INLINE Reals widen(Floats x) { return _mm256_cvtps_pd(x); }
SB_INLINE u32 lanes_of(Mask mask) { return _mm256_movemask_pd(Reals(mask)); }
SB_INLINE u32 lanes_of(FloatMask mask) { return _mm_movemask_ps(Floats(mask)); }
#else
#if SB_HAS_FMA
SB_INLINE Reals fused(Reals a, Reals b, Reals c) {
  return from_lanes([&](int i) { return fused(a[i], b[i], c[i]); });
}
#endif
SB_INLINE Reals root(Reals x) {
  return from_lanes([&](int i) { return root(x[i]); });
}
SB_INLINE Reals widen(Floats x) { return __builtin_convertvector(x, Reals); }
#ifdef __SSE2__
SB_INLINE u32 lanes_of(Mask mask) { return __builtin_ia32_movmskpd(Reals(mask)); }
#else
SB_INLINE u32 lanes_of(Mask mask) { return (mask[0] & 1) | (mask[1] & 2); }
#endif
SB_INLINE u32 lanes_of(FloatMask mask) { return (mask[0] & 1) | (mask[1] & 2); }
#endif

#if !SB_HAS_FMA
SB_COLD Reals fused_by_lane(Reals a, Reals b, Reals c) {
  return from_lanes([&](int i) { return fused(a[i], b[i], c[i]); });
}

inline Reals fused(Reals a, Reals b, Reals c) {
  if (lanes_of(software::is_moderate(a, b, c)) != kAllLanes) return fused_by_lane(a, b, c);
  return software::moderate_fused(a, b, c);
}
#endif

SB_INLINE Reals product_error(Reals a, Reals b, Reals product) {
#if SB_HAS_FMA
  return fused(a, b, -product);
#else
  if (lanes_of(software::is_moderate(a, b, product)) == kAllLanes)
    return software::product_error(a, b, product);
  return fused_by_lane(a, b, -product);
#endif
}

// a - b. Two-sum is all additions, so where it can this one takes the idle multiplier.
SB_INLINE Reals difference(Reals a, Reals b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_fnmadd_pd(b, splat<Reals>(1), a);
#else
  return a - b;
#endif
}

SB_INLINE Mask bits_of(Reals x) { return Mask(x); }
SB_INLINE Reals real_of(Mask bits) { return Reals(bits); }
SB_INLINE Reals magnitude(Reals x) { return real_of(bits_of(x) & ~kSignBit); }

SB_INLINE Mask load_integers(const int* from) {
  using Integers = int __attribute__((vector_size(4 * kLanes)));
  return __builtin_convertvector(read<Integers>(reinterpret_cast<const char*>(from)), Mask);
}

// The arithmetic fills the processor's window, which then reaches too few loads ahead by itself.
// A prefetch past the end of an array does no harm.
template <int Bytes, int Distance = 2048>
SB_INLINE void prefetch_ahead(const char* from) {
  SB_UNROLL
  for (int i = 0; i < Bytes; i += 64) __builtin_prefetch(from + Distance + i);
}

SB_INLINE double sum_of_lanes(Reals x) {
  double total = x[0];
  for (int i = 1; i < kLanes; ++i) total += x[i];
  return total;
}

// Vector `index` of a contiguous array of T, which is float or double.
template <class T>
SB_INLINE Reals load_reals(const char* from, i64 index) {
  if constexpr (sizeof(T) == 4) return widen(read<Floats>(from + index * sizeof(Floats)));
  return read<Reals>(from + index * sizeof(Reals));
}

}  // namespace sb
