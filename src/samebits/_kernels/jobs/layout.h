// What every kernel is handed: the addresses of one call, and the axes that Python planned.
// Python reads the structs and constants that it shares from their declarations (_core/schema.py).
// A `share` is the number of items that one CPU task, or one GPU thread or warp, takes.
#pragma once

#include "arith/element.h"

namespace sb {

// What a kernel found wrong with its input. It skips the bad entry and carries on.
enum Fault : int { kBadIndex = 1, kBadPointers, kBadParameters, kBadWeights };

struct Buffers {
  const char* in[5];
  char* out;
  char* work;
  i64* fault;
  char* further[2];  // the outputs after the first

  template <class T>
  SB_INLINE T* scratch(i64 offset) const {
    return reinterpret_cast<T*>(work + offset);
  }
};

// Byte offsets into up to three inputs and the output.
struct Offsets {
  i64 x, y, z, out;
};

struct Axis {
  i64 extent;
  Offsets stride;
};

constexpr int kMaxAxes = 32;

SB_INLINE Offsets advanced(const Offsets& at, const Offsets& stride, i64 steps) {
  return {at.x + steps * stride.x, at.y + steps * stride.y, at.z + steps * stride.z,
          at.out + steps * stride.out};
}

// The offsets of a flat index over `rank` axes, the first of which varies fastest.
SB_INLINE Offsets locate(const Axis* axes, i64 rank, i64 index, Offsets at = {}) {
  if (rank == 0) return at;
  SB_NO_UNROLL
  for (; rank > 1; --rank, ++axes) {
    const i64 rest = i64(u64(index) / u64(axes->extent));
    at = advanced(at, axes->stride, index - rest * axes->extent);
    index = rest;
  }
  return advanced(at, axes->stride, index);
}

SB_INLINE i64 ceil_div(i64 a, i64 b) { return i64(u64(a + b - 1) / u64(b)); }

struct Range {
  i64 begin, end;

  SB_INLINE i64 size() const { return end - begin; }
  SB_INLINE Range piece(i64 index, i64 length) const {
    return {begin + index * length, lesser(begin + (index + 1) * length, end)};
  }
};

SB_INLINE i64 load_index(int type, const char* from) {
  return to_integer(type, load_bits(type, from));
}

// A user's index as a position in [0, extent), or -1 after recording the fault.
SB_INLINE i64 checked_index(const Buffers& b, int type, const char* from, i64 extent, bool wraps) {
  i64 index = load_index(type, from);
  if (wraps && index < 0 && is_signed_integer(type)) index += extent;
  if (u64(index) < u64(extent)) return index;
  set_flag(b.fault, kBadIndex);
  return -1;
}

}  // namespace sb
