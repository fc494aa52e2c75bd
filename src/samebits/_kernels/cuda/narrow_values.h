// float32 values, to and from the bits of float32 and of the 16-bit types.
#pragma once

#include "arith/ieee.h"

namespace sb {

// The GPU's own conversions are exact or round to nearest, and keep subnormals.
#ifdef __CUDACC__
SB_INLINE float from_float16(u32 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(bits)));
  return value;
}
SB_INLINE u32 to_float16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return value != value ? u32(FloatFormat(kFloat16).nan()) : bits;
}
#else
SB_INLINE float from_float16(u32 bits) { return widen_float16(bits); }
SB_INLINE u32 to_float16(float value) { return u32(round_double(kFloat16, double(value))); }
#endif

// An operand is float32, a 16-bit float or a boolean.
SB_INLINE float value_of(int type, u32 bits) {
  if (type == kFloat16) return from_float16(bits);
  return bit_cast<float>(type == kBfloat16 ? bits << 16 : bits);  // true is a nonzero subnormal
}

template <int Type>
SB_INLINE u32 bits_in(float value) {
  if (Type == kFloat16) return to_float16(value);
  const u32 bits = u32(apply_in(kFloat32, kConvert, value, 0.f, 0.f));
  // bfloat16 is float32's upper half, and a carry out of the fraction is the right next number.
  return Type == kBfloat16 ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits;
}

template <int Type>
SB_INLINE void store_as(char* out, i64 index, float value) {
  store_bits(Type, out + index * size_of(Type), bits_in<Type>(value));
}

}  // namespace sb
