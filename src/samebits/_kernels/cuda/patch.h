// Reads four terms of a few neighbouring lines of narrow floats (SB_ELEMENT), in whole vectors
// where the strides and the alignment allow.
#pragma once

#include "jobs/blocked.h"
#include "jobs/intervals.h"

namespace sb {

constexpr int kElementBytes = size_of(SB_ELEMENT);

using Quad = Four<kElementBytes>;

SB_INLINE float widen(u32 bits) {
  if constexpr (SB_ELEMENT == kFloat16) {
#ifdef __CUDACC__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(u16(bits)));
    return wide;
#else
    return widen_float16(bits);
#endif
  }
  return bit_cast<float>(SB_ELEMENT == kBfloat16 ? bits << 16 : bits);
}

// An upper bound on sum + x y, but for a relative 2^-53. Float64 would stall the tensor cores.
SB_INLINE float add_upward(float sum, float x, float y) {
#ifdef __CUDACC__
  return __fmaf_ru(x, y, sum);
#else
  const double wide = sum + double(x) * y;
  return float(wide) < wide ? bit_cast<float>(bit_cast<u32>(float(wide)) + 1) : float(wide);
#endif
}

constexpr int kVectorQuads = 16 / sizeof(Quad), kVectorTerms = 4 * kVectorQuads;

// The most that one load brings.
struct alignas(16) Vector {
  Quad quad[kVectorQuads];

  SB_INLINE float entry(int i) const { return widen(quad[i / 4].bits(i % 4)); }
};

SB_INLINE bool are_aligned(const BlockOperands& in) {
  return (reinterpret_cast<u64>(in.many.first) | reinterpret_cast<u64>(in.few.first)) %
             sizeof(Vector) ==
         0;
}

// For memory that is read once, from end to end.
SB_INLINE Vector stream_vector(const char* from) {
#if __CUDA_ARCH__ >= 800
  u32 word[4];
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
               : "l"(from));
  return bit_cast<Vector>(Four<4>::of(word));
#else
  return read<Vector>(from);
#endif
}

// Each vector holds four lines of one term if `across`, and otherwise four terms of one line.
template <int Lines>
SB_INLINE void unpack(const Quad (&raw)[Lines], bool across, float (&entries)[4][Lines]) {
  SB_UNROLL
  for (int k = 0; k < 4; ++k) {
    SB_UNROLL
    for (int i = 0; i < Lines; ++i)
      entries[k][i] = widen(across ? raw[k % Lines].bits(i) : raw[i].bits(k));
  }
}

template <int Lines>
class PatchReader {
 public:
  // Lines from `line` on, of the operand's `count`. Those past the end repeat earlier ones.
  SB_INLINE PatchReader(const Operand& operand, int line, int count)
      : line_step_(operand.line_step), term_step_(operand.term_step) {
    const auto aligned = [&](i64 step) {
      return (reinterpret_cast<u64>(operand.first) | u64(step)) % sizeof(Quad) == 0;
    };
    across_ = Lines == 4 && line_step_ == kElementBytes && aligned(term_step_) && count % 4 == 0;
    whole_ = across_ || (term_step_ == kElementBytes && aligned(line_step_));
    line = lesser(line, count - (across_ ? 4 : 1));
    first_ = operand.first + line * line_step_, last_ = count - 1 - line;
  }

  // Starts the loads. Terms from `length` on are zeros; `inside` says that there are none.
  SB_INLINE void fetch(Quad (&raw)[Lines], int term, int length, bool inside) const {
    const char* from = first_ + term * term_step_;
    const i64 outer = across_ ? term_step_ : line_step_, inner = across_ ? line_step_ : term_step_;
    if (inside && whole_) {
      SB_UNROLL
      for (int i = 0; i < Lines; ++i, from += i <= last_ ? outer : 0) raw[i] = read<Quad>(from);
      return;
    }
    SB_UNROLL
    for (int i = 0; i < Lines; ++i, from += i <= last_ ? outer : 0) {
      u32 bits[4];
      SB_UNROLL
      for (int j = 0; j < 4; ++j)
        bits[j] =
            term + (across_ ? i : j) < length ? u32(load_bits(SB_ELEMENT, from + j * inner)) : 0;
      raw[i] = Quad::of(bits);
    }
  }

  SB_INLINE void unpack(const Quad (&raw)[Lines], float (&entries)[4][Lines]) const {
    sb::unpack(raw, across_, entries);
  }

 private:
  const char* first_;
  i64 line_step_, term_step_;
  int last_;
  bool across_, whole_;  // a vector runs across lines; vectors can be loaded whole
};

}  // namespace sb
