// pow with an integer result, over broadcast operands.
#pragma once

#include "jobs/evaluation.h"

namespace sb {

// x^y modulo 2^64. For y < 0 it is the real result cut toward zero, and 0 for x = 0.
SB_INLINE u64 integer_power(const Dyadic& x, const Dyadic& y) {
  if (y.negative && x.mantissa != 1) return 0;
  u64 power = 1, square = x.negative ? 0 - x.mantissa : x.mantissa;
  for (u64 n = y.mantissa; n != 0; n >>= 1, square *= square) power *= n & 1 ? square : 1;
  return power;
}

SB_INLINE void integer_power_at(const Buffers& b, const Evaluation& p, const Offsets& at) {
  const Dyadic x = decode(int(p.operand_type[0]), p.load(b, 0, at.x));
  const Dyadic y = decode(int(p.operand_type[1]), p.load(b, 1, at.y));
  store_bits(int(p.type), b.out + at.out, integer_power(x, y));
}

}  // namespace sb
