// An elementary function over broadcast operands. Each function has kernels of its own.
#pragma once

#include "arith/functions/ladder.h"
#include "jobs/elementwise.h"

namespace sb {

struct Evaluation : Broadcast {
  i64 forced;  // every result takes the last stage
};

// Calls body with as many of x and y as the function takes.
template <class F, class T, class Body>
SB_INLINE auto with_operands(F, T x, [[maybe_unused]] T y, Body body) {
  if constexpr (kOperands<F> == 2) {
    return body(x, y);
  } else {
    return body(x);
  }
}

SB_INLINE Operand operand_at(const Buffers& b, const Evaluation& p, int operand, i64 offset) {
  return operand_of(int(p.operand_type[operand]), p.load(b, operand, offset));
}

// Stores one result that the first stage left unsettled.
template <class F>
SB_INLINE void finish_at(const Buffers& b, const Evaluation& p, int type, const Offsets& at) {
  const Operand x = operand_at(b, p, 0, at.x), y = operand_at(b, p, 1, at.y);
  const u64 bits = with_operands(F{}, x, y, [&](auto... operands) {
    return evaluate_slowly<F>(type, p.forced != 0, operands...);
  });
  store_bits(type, b.out + at.out, bits);
}

}  // namespace sb
