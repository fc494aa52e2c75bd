// The elementwise steps of a float64 composite, in one pass; formula.cu does the narrower types.
// SB_FORMULA is their expression, and SB_EACH_FUNCTION lists its elementary functions. Each step
// rounds to float64, as it would in a kernel of its own, so fusing adds no error.
//
// A thread takes one element, since the functions' arithmetic takes longer than their memory.
#include "arith/functions/ladder.h"
#include "arith/ieee.h"
#include "cuda/grid.h"

namespace sb {

constexpr int kMaxOperands = 5, kMaxRank = 4;

struct Line {
  i64 extent, strides[kMaxOperands];
};

// _plans.work.fusion describes each field. Every operand is float64.
struct WideFusion {
  i64 type, immediates, forced, count, rank;
  Line lines[kMaxRank];
};

struct Steps {
  bool forced;

  template <class F, class... Doubles>
  SB_INLINE double function(Doubles... x) const {
    if (!forced) return evaluate<F>(kFloat64, x...);
    return constant(evaluate_slowly<F>(kFloat64, true, operand_of(kFloat64, u64(bits_of(x)))...));
  }

  static SB_INLINE double constant(u64 bits) { return bit_cast<double>(bits); }
  static SB_INLINE double add(double a, double b) { return apply(kAdd, a, b, 0.); }
  static SB_INLINE double subtract(double a, double b) { return apply(kSubtract, a, b, 0.); }
  static SB_INLINE double multiply(double a, double b) { return apply(kMultiply, a, b, 0.); }
  static SB_INLINE double divide(double a, double b) { return apply(kDivide, a, b, 0.); }
  static SB_INLINE double fma(double a, double b, double c) { return apply(kFma, a, b, c); }
  static SB_INLINE double sqrt(double x) { return apply(kSqrt, x, 0., 0.); }
  static SB_INLINE double abs(double x) { return magnitude(x); }
  static SB_INLINE double where(bool chosen, double a, double b) { return chosen ? a : b; }

  // A NaN counts as positive, because devices disagree on its sign.
  static SB_INLINE double copysign(double x, double y) {
    constexpr u64 kSign = u64(1) << 63;
    return constant((bit_cast<u64>(x) & ~kSign) | (y == y ? bit_cast<u64>(y) & kSign : 0));
  }

#define SB_STEP(name, F)                      \
  template <class... Doubles>                 \
  SB_INLINE double name(Doubles... x) const { \
    return function<F>(double(x)...);         \
  }
  SB_EACH_FUNCTION(SB_STEP)
};

}  // namespace sb

using namespace sb;

SB_KERNEL(wide_formula, WideFusion, kBlock, 2) {
  const i64 index = thread_index();
  if (index >= p.count) return;
  const char* from[SB_OPERANDS];
  SB_UNROLL
  for (int k = 0; k < SB_OPERANDS; ++k) from[k] = b.in[k];
  u32 line = u32(index);
  SB_UNROLL
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axis >= p.rank) break;
    const u32 rest = axis + 1 == p.rank ? 0 : line / u32(p.lines[axis].extent);
    const u32 place = line - rest * u32(p.lines[axis].extent);
    SB_UNROLL
    for (int k = 0; k < SB_OPERANDS; ++k) from[k] += place * p.lines[axis].strides[k];
    line = rest;
  }
  double x[SB_OPERANDS];
  SB_UNROLL
  for (int k = 0; k < SB_OPERANDS; ++k) {
    x[k] = Steps::constant(p.immediates >> k & 1 ? reinterpret_cast<u64>(from[k])
                                                 : load_bits(kFloat64, from[k]));
  }
  [[maybe_unused]] const Steps f = {p.forced != 0};
  const double result = SB_FORMULA;
  const int type = int(p.type);
  store_bits(type, b.out + index * size_of(type), round_double(type, result));
}
