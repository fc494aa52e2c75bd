// The first stage of an elementary function, for a float32 result.
#pragma once

#include "arith/functions/ladder.h"

namespace sb {

// The conversion is the rounding, and takes fewer instructions than NarrowGrid.
template <class F, class... Doubles>
SB_INLINE Settled attempt_float32(Doubles... x) {
  const double rough = F::rough(x...);
  const float inner = float(rough * (1 - kRoughRadius<F>));
  const float outer = float(rough * (1 + kRoughRadius<F>));
  return {bit_cast<u32>(outer), inner == outer};
}

}  // namespace sb
