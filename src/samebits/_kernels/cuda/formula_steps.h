// The steps of a traced formula, each rounded to float32. SB_EACH_FUNCTION lists its elementary
// functions.
#pragma once

#include "cuda/float32_attempt.h"
#include "cuda/narrow_values.h"

namespace sb {

// A hasty pass gives functions only their first stage, and notes whether that settled them all.
template <bool Hasty>
struct Steps {
  bool forced, settled;

  template <class F, class... Floats>
  SB_INLINE float function(Floats... x) {
    if constexpr (Hasty) {
      const Settled result = attempt_float32<F>(double(x)...);
      // The first stage gives NaN for NaN, which is right for every function of one operand.
      settled &= result.settled | (sizeof...(x) == 1 && ((x != x) && ...));
      return constant(u32(result.bits));
    } else {
      return constant(
          u32(evaluate_slowly<F>(kFloat32, forced, operand_of(kFloat32, bit_cast<u32>(x))...)));
    }
  }

  static SB_INLINE float constant(u32 bits) { return bit_cast<float>(bits); }
  static SB_INLINE float add(float a, float b) { return apply(kAdd, a, b, 0.f); }
  static SB_INLINE float subtract(float a, float b) { return apply(kSubtract, a, b, 0.f); }
  static SB_INLINE float multiply(float a, float b) { return apply(kMultiply, a, b, 0.f); }
  static SB_INLINE float divide(float a, float b) { return apply(kDivide, a, b, 0.f); }
  static SB_INLINE float fma(float a, float b, float c) { return apply(kFma, a, b, c); }
  static SB_INLINE float sqrt(float x) { return apply(kSqrt, x, 0.f, 0.f); }
  static SB_INLINE float abs(float x) { return magnitude(x); }
  static SB_INLINE float through_float16(float x) {
    return value_of(kFloat16, bits_in<kFloat16>(x));
  }
  static SB_INLINE float through_bfloat16(float x) {
    return value_of(kBfloat16, bits_in<kBfloat16>(x));
  }

  // A NaN counts as positive, because devices disagree on its sign.
  static SB_INLINE float copysign(float x, float y) {
    const u32 sign = y == y ? bit_cast<u32>(y) & 0x80000000 : 0;
    return constant((bit_cast<u32>(x) & 0x7fffffff) | sign);
  }

  // The condition is a boolean operand, or comparisons joined by &, |, ^ and !.
  template <class Condition>
  static SB_INLINE float where(Condition chosen, float a, float b) {
    return chosen != 0 ? a : b;
  }

#define SB_STEP(name, F)              \
  template <class... Floats>          \
  SB_INLINE float name(Floats... x) { \
    return function<F>(float(x)...);  \
  }
  SB_EACH_FUNCTION(SB_STEP)
};

}  // namespace sb
