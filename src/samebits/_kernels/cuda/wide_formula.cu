// The elementwise steps of a float64 composite, in one pass; formula.cu does the narrower types.
// SB_FORMULA is their expression, and SB_EACH_FUNCTION lists its elementary functions. Each step
// rounds to float64, as it would in a kernel of its own, so fusing adds no error.
//
// A thread takes one element, since the functions' arithmetic takes longer than their memory.
#include "arith/functions/ladder.h"
#include "cuda/grid.h"
#include "cuda/ieee_steps.h"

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

struct Steps : IeeeSteps<double, u64> {
  bool forced;

  template <class F, class... Doubles>
  SB_INLINE double function(Doubles... x) const {
    if (!forced) return evaluate<F>(kFloat64, x...);
    return constant(evaluate_slowly<F>(kFloat64, true, operand_of(kFloat64, u64(bits_of(x)))...));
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
  [[maybe_unused]] const Steps f = {{}, p.forced != 0};
  const double result = SB_FORMULA;
  const int type = int(p.type);
  store_bits(type, b.out + index * size_of(type), round_double(type, result));
}
