// Array elements: their type codes, and exact conversions to and from their bits.
// Every function is inlined, so a constant `type` leaves no branch behind.
#pragma once

#include "arith/config.h"

namespace sb {

// The type of one component; the low two bits are log2 of its size. Kernels are handed an element
// of several components, such as a complex number, as one strided view for each.
enum Type : int {
  kAny = -1,  // as a template argument: known at run time; in a job: no such operand
  kUint8 = 0,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16 = 9,
  kFloat32,
  kFloat64,
  kBool,
  kBfloat16,
};

template <int Fixed>
SB_INLINE int type_or(i64 run_time) {
  return Fixed == kAny ? int(run_time) : Fixed;
}

// Calls body(Constant<type>) for the two types that get loops of their own, else with kAny.
template <class Body>
SB_INLINE void with_type(i64 type, Body body) {
  if (type == kFloat64) return body(Constant<kFloat64>{});
  if (type == kFloat32) return body(Constant<kFloat32>{});
  body(Constant<kAny>{});
}

// Like with_type, with loops of their own for the 16-bit floats too.
template <class Body>
SB_INLINE void with_float_type(int type, Body body) {
  if (type == kFloat16) return body(Constant<kFloat16>{});
  if (type == kBfloat16) return body(Constant<kBfloat16>{});
  with_type(type, body);
}

// Needs float32 or a 16-bit float.
template <class Body>
SB_INLINE void with_narrow_type(i64 type, Body body) {
  if (type == kFloat32) return body(Constant<kFloat32>{});
  type == kFloat16 ? body(Constant<kFloat16>{}) : body(Constant<kBfloat16>{});
}

SB_INLINE constexpr int size_of(int type) { return 1 << (type & 3); }
SB_INLINE constexpr bool is_float(int type) { return type >= kFloat16 && type != kBool; }
SB_INLINE constexpr bool is_signed_integer(int type) { return type >> 2 == 1; }

// Whether a product of two such elements can be inexact in float64.
SB_INLINE constexpr bool is_wide(int type) { return type == kFloat64 || !is_float(type); }

struct FloatFormat {
  int precision, max_exponent, sign_position;

  SB_INLINE explicit FloatFormat(int type)
      : precision(type == kFloat64   ? 53
                  : type == kFloat32 ? 24
                  : type == kFloat16 ? 11
                                     : 8),
        max_exponent(type == kFloat64   ? 1023
                     : type == kFloat16 ? 15
                                        : 127),
        sign_position(8 * size_of(type) - 1) {}

  SB_INLINE int min_exponent() const { return 1 - max_exponent; }
  SB_INLINE u64 sign(bool negative) const { return u64(negative) << sign_position; }
  SB_INLINE u64 infinity() const { return u64(2 * max_exponent + 1) << (precision - 1); }
  SB_INLINE u64 nan() const { return infinity() | u64(1) << (precision - 2); }
};

// Needs -1022 <= exponent <= 1023.
SB_INLINE double power_of_two(int exponent) { return real_of(i64(exponent + 1023) << 52); }

SB_INLINE bool is_finite(double x) { return (bits_of(x) & kExponentBits) != kExponentBits; }

SB_INLINE u64 load_bits(int type, const char* from) {
  if (size_of(type) == 8) return read<u64>(from);
  if (size_of(type) == 4) return read<u32>(from);
  if (size_of(type) == 2) return read<u16>(from);
  return type == kBool ? read<u8>(from) != 0 : read<u8>(from);
}

// Integers wrap; a boolean is true for any nonzero value.
SB_INLINE void store_bits(int type, char* to, u64 bits) {
  if (size_of(type) == 8) return write<u64>(to, bits);
  if (size_of(type) == 4) return write<u32>(to, u32(bits));
  if (size_of(type) == 2) return write<u16>(to, u16(bits));
  write<u8>(to, type == kBool ? bits != 0 : u8(bits));
}

// An integer element, modulo 2^64.
SB_INLINE i64 to_integer(int type, u64 bits) {
  const int unused = is_signed_integer(type) ? 64 - 8 * size_of(type) : 0;
  return i64(bits << unused) >> unused;
}

SB_INLINE float widen_float16(u32 bits) {
  const u32 body = (bits & 0x7fff) << 13;
  const u32 finite = bit_cast<u32>(bit_cast<float>(body) * 0x1p112f);  // exact, subnormals too
  return bit_cast<float>(finite | (body >= 0x0f800000 ? 0x7f800000 : 0) | (bits & 0x8000) << 16);
}

// The element's value: exact, except that 64-bit integers past 2^53 are rounded.
SB_INLINE double to_nearest_double(int type, u64 bits) {
  if (type == kFloat64) return real_of(i64(bits));
  if (type == kFloat32) return bit_cast<float>(u32(bits));
  if (type == kBfloat16) return bit_cast<float>(u32(bits) << 16);
  if (type == kFloat16) return widen_float16(u32(bits));
  return type == kUint64 ? double(bits) : double(to_integer(type, bits));
}

SB_INLINE bool may_be_rounded(int type, double nearest) {
  return !is_float(type) && magnitude(nearest) >= 0x1p53;
}

// The exact value, or NaN if float64 may not hold it. NaN sends a result to the exact route.
SB_INLINE double to_double(int type, u64 bits) {
  const double nearest = to_nearest_double(type, bits);
  return may_be_rounded(type, nearest) ? real_of(-1) : nearest;
}

SB_INLINE double load_double(int type, const char* from) {
  return to_double(type, load_bits(type, from));
}

// The bits of x, which must be on the type's grid. Past a float type's range it is infinity.
SB_INLINE u64 encode(int type, double x) {
  if (!is_float(type)) return u64(i64(x));
  if (type == kFloat64) return u64(bits_of(x));
  const u32 single = bit_cast<u32>(float(x));
  if (type == kFloat32) return single;
  if (type == kBfloat16) return single >> 16;
  const u32 body = bit_cast<u32>(bit_cast<float>(single & 0x7fffffff) * 0x1p-112f) >> 13;
  return lesser(body, 0x7c00u) | (single >> 16 & 0x8000);
}

// Any element exactly: (-1)^negative * mantissa * 2^exponent.
struct Dyadic {
  u64 mantissa;
  int exponent;
  bool negative;
  bool special;  // infinity if the mantissa is zero, otherwise NaN

  SB_INLINE bool is_nan() const { return special && mantissa != 0; }
  SB_INLINE bool is_zero() const { return !special && mantissa == 0; }
};

SB_INLINE Dyadic decode(int type, u64 bits) {
  if (!is_float(type)) {
    const i64 value = to_integer(type, bits);
    const bool negative = is_signed_integer(type) && value < 0;
    return {negative ? 0 - u64(value) : u64(value), 0, negative, false};
  }
  const FloatFormat format(type);
  const int point = format.precision - 1, all_ones = 2 * format.max_exponent + 1;
  const int field = int(bits >> point) & all_ones;
  const bool special = field == all_ones;
  const u64 implicit = u64(field != 0 && !special) << point;
  return {(bits & ((u64(1) << point) - 1)) | implicit,
          greater(field, 1) - format.max_exponent - point, (bits >> format.sign_position) != 0,
          special};
}

}  // namespace sb
