// The steps of a traced formula, each rounded to float32. SB_EACH_FUNCTION lists its elementary
// functions.
#pragma once

#include "cuda/float32_attempt.h"
#include "cuda/ieee_steps.h"
#include "cuda/narrow_values.h"

namespace sb {

// A hasty pass gives functions only their first stage, and notes whether that settled them all.
template <bool Hasty>
struct Steps : IeeeSteps<float, u32> {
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

  static SB_INLINE float through_float16(float x) {
    return value_of(kFloat16, bits_in<kFloat16>(x));
  }
  static SB_INLINE float through_bfloat16(float x) {
    return value_of(kBfloat16, bits_in<kBfloat16>(x));
  }

#define SB_STEP(name, F)              \
  template <class... Floats>          \
  SB_INLINE float name(Floats... x) { \
    return function<F>(float(x)...);  \
  }
  SB_EACH_FUNCTION(SB_STEP)
};

}  // namespace sb
