// A special function over broadcast operands. Every type is widened to float64, and the formula's
// result is rounded to the result's type.
#pragma once

#include "arith/special/bessel.h"
#include "arith/special/incomplete_beta.h"
#include "arith/special/zeta.h"
#include "jobs/elementwise.h"

namespace sb {

template <class... Operands>
SB_INLINE void store_special(const Buffers& b, const Broadcast& p, const Offsets& at,
                             double (*function)(Operands...)) {
  const auto operand = [&](int k, i64 offset) {
    return to_nearest_double(int(p.operand_type[k]), p.load(b, k, offset));
  };
  double result;
  if constexpr (sizeof...(Operands) == 1) {
    result = function(operand(0, at.x));
  } else if constexpr (sizeof...(Operands) == 2) {
    result = function(operand(0, at.x), operand(1, at.y));
  } else {
    result = function(operand(0, at.x), operand(1, at.y), operand(2, at.z));
  }
  store_bits(int(p.type), b.out + at.out, round_double(int(p.type), result));
}

}  // namespace sb
