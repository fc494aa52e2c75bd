// The one place that absorbs the differences between host compilers and NVRTC.
//
// All arithmetic needs round to nearest, subnormals kept and no contraction of a * b + c.
// Templates over `Real` take double or, on the CPU, a vector of doubles (cpu/simd.h).
#pragma once

#if defined(__FAST_MATH__) || (defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2)
#error "samebits needs IEEE 754 arithmetic: build without -ffast-math and without x87"
#endif

#ifdef __CUDACC__
#define SB_INLINE __forceinline__
#define SB_COLD __noinline__
#define SB_UNROLL _Pragma("unroll")
#define SB_UNROLL_BY_8 _Pragma("unroll 8")
#define SB_NO_UNROLL _Pragma("unroll 1")
#else
#define SB_INLINE inline __attribute__((always_inline))
#define SB_COLD inline __attribute__((noinline))
#define SB_UNROLL _Pragma("GCC unroll 16")
#define SB_UNROLL_BY_8
#define SB_NO_UNROLL
#endif

// Only the portable level of x86-64 lacks it. Other targets are taken to have it. Tests try both.
#ifndef SB_HAS_FMA
#if defined(__x86_64__) && !defined(__FMA__) && !defined(__CUDACC__)
#define SB_HAS_FMA 0
#else
#define SB_HAS_FMA 1
#endif
#endif

namespace sb {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;
using u128 = unsigned __int128;

#ifdef __CUDACC__
// Device arrays are always aligned to their element.
template <class T>
SB_INLINE T read(const char* from) {
  return *reinterpret_cast<const T*>(from);
}
template <class T>
SB_INLINE void write(char* to, T value) {
  *reinterpret_cast<T*>(to) = value;
}
template <class To, class From>
SB_INLINE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
SB_INLINE double fused(double a, double b, double c) { return __fma_rn(a, b, c); }
SB_INLINE float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
SB_INLINE double root(double x) { return __dsqrt_rn(x); }
SB_INLINE float root(float x) { return __fsqrt_rn(x); }
SB_INLINE double magnitude(double x) { return fabs(x); }
SB_INLINE float magnitude(float x) { return fabsf(x); }
SB_INLINE int leading_zeros(u64 x) { return __clzll(x); }
SB_INLINE u32 low_bytes(u32 a, u32 b, u32 c, u32 d) {
  return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}
SB_INLINE void increment_atomically(i64* count) { atomicAdd(reinterpret_cast<u64*>(count), 1); }
// Threads may share such a flag. Nobody relies on it before they have all ended.
template <class T>
SB_INLINE void set_flag(T* flag, int value) {
  *flag = value;
}
SB_INLINE bool is_flag_set(const u8* flag) { return *flag != 0; }
// Keeps the loads above from sinking into the arithmetic below, so that they are in flight
// together.
SB_INLINE void issue_loads() { __syncwarp(__activemask()); }
#else
template <class T>
SB_INLINE T read(const char* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
template <class T>
SB_INLINE void write(char* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}
template <class To, class From>
SB_INLINE To bit_cast(From from) {
  return read<To>(reinterpret_cast<const char*>(&from));
}
#if SB_HAS_FMA
SB_INLINE double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
SB_INLINE float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#else
#include "arith/software_fma.h"
inline double fused(double a, double b, double c) {
  return software::is_moderate(a, b, c) ? software::moderate_fused(a, b, c)
                                        : software::extreme_fused(a, b, c);
}
SB_INLINE float fused(float a, float b, float c) { return software::moderate_fused(a, b, c); }
#endif
SB_INLINE double root(double x) { return __builtin_sqrt(x); }
SB_INLINE float root(float x) { return __builtin_sqrtf(x); }
SB_INLINE double magnitude(double x) { return __builtin_fabs(x); }
SB_INLINE float magnitude(float x) { return __builtin_fabsf(x); }
SB_INLINE int leading_zeros(u64 x) { return __builtin_clzll(x); }
SB_INLINE u32 low_bytes(u32 a, u32 b, u32 c, u32 d) {
  return u8(a) | u8(b) << 8 | u8(c) << 16 | d << 24;
}
SB_INLINE void increment_atomically(i64* count) { __atomic_fetch_add(count, 1, __ATOMIC_RELAXED); }
template <class T>
SB_INLINE void set_flag(T* flag, int value) {
  __atomic_store_n(flag, value, __ATOMIC_RELAXED);
}
SB_INLINE bool is_flag_set(const u8* flag) { return __atomic_load_n(flag, __ATOMIC_RELAXED) != 0; }
SB_INLINE void issue_loads() {}
#endif

// `fused` for operands below 2^400, whose product is zero or above 2^-900. Without the instruction
// it is quicker, and lets a loop be vectorised.
template <class Number>
SB_INLINE Number moderate_fused(Number a, Number b, Number c) {
#if SB_HAS_FMA
  return fused(a, b, c);
#else
  return software::moderate_fused(a, b, c);
#endif
}

// fused(a, b, -product), for product = fl(a b). Without the instruction it is quicker.
SB_INLINE double product_error(double a, double b, double product) {
#if !SB_HAS_FMA
  if (software::is_moderate(a, b, product)) return software::product_error(a, b, product);
#endif
  return fused(a, b, -product);
}

SB_INLINE double difference(double a, double b) { return a - b; }
SB_INLINE i64 bits_of(double x) { return bit_cast<i64>(x); }
SB_INLINE double real_of(i64 bits) { return bit_cast<double>(bits); }

template <class T>
SB_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
SB_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

template <class Real>
SB_INLINE Real splat(double x) {
  return x - Real{};
}

constexpr i64 kSignBit = -0x7fffffffffffffffLL - 1;
constexpr i64 kExponentBits = 0x7ff0000000000000LL;

// Carries a compile-time constant into a generic lambda.
template <int Value>
struct Constant {
  static constexpr int value = Value;
};

}  // namespace sb
