// An elementary function over broadcast operands.
#pragma once

#include "arith/functions/error_function.h"
#include "arith/functions/ladder.h"
#include "arith/functions/power.h"
#include "arith/functions/trigonometric.h"
#include "jobs/elementwise.h"

namespace sb {

// The same codes are in _plans/work/evaluation.py.
enum Function : int {
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLog2,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
  kErf,
  kErfc,
  kRsqrt,
  kPow,
};

// `operation` holds a Function.
struct Evaluation : Elementwise {
  i64 forced;  // every result takes the last stage

  SB_INLINE int operands() const { return operation == kPow ? 2 : 1; }
};

// Calls body(F{}) for the function's struct.
template <class Body>
SB_INLINE auto with_function(int function, Body body) {
  switch (function) {
    case kExp:
      return body(Exp{});
    case kExpm1:
      return body(Expm1{});
    case kLog:
      return body(Log{});
    case kLog1p:
      return body(Log1p{});
    case kLog2:
      return body(Log2{});
    case kSin:
      return body(Sin{});
    case kCos:
      return body(Cos{});
    case kTanh:
      return body(Tanh{});
    case kSigmoid:
      return body(Sigmoid{});
    case kErf:
      return body(Erf{});
    case kErfc:
      return body(Erfc{});
    case kRsqrt:
      return body(Rsqrt{});
    default:
      return body(Pow{});
  }
}

template <class F>
constexpr int kOperands = 1;
template <>
constexpr int kOperands<Pow> = 2;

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
SB_INLINE void finish_at(const Buffers& b, const Evaluation& p, int type, const Offsets& at) {
  const Operand x = operand_at(b, p, 0, at.x), y = operand_at(b, p, 1, at.y);
  const u64 bits = with_function(int(p.operation), [&](auto function) {
    return with_operands(function, x, y, [&](auto... operands) {
      return evaluate_slowly<decltype(function)>(type, p.forced != 0, operands...);
    });
  });
  store_bits(type, b.out + at.out, bits);
}

SB_INLINE void integer_power_at(const Buffers& b, const Evaluation& p, const Offsets& at) {
  const Dyadic x = decode(int(p.operand_type[0]), p.load(b, 0, at.x));
  const Dyadic y = decode(int(p.operand_type[1]), p.load(b, 1, at.y));
  store_bits(int(p.type), b.out + at.out, integer_power(x, y));
}

}  // namespace sb
