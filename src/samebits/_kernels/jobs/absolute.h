// The absolute value of a real element, in its own type. The least signed integer wraps to itself.
#pragma once

#include "jobs/elementwise.h"

namespace sb {

SB_INLINE u64 absolute_bits(int type, u64 bits) {
  if (!is_float(type)) return decode(type, bits).mantissa;
  const FloatFormat format(type);
  const u64 size = bits & ~format.sign(true);
  return size > format.infinity() ? format.nan() : size;
}

}  // namespace sb
