// Elementary functions. A task is p.share elements, taken in blocks: the operands are staged as
// doubles, one vector loop tries them all, and what it leaves is finished one by one.
#pragma once

#include "cpu/elementwise.h"
#include "jobs/integer_power.h"

namespace sb {

// Writes NaN for each unsettled result, and says whether there was one.
template <class F, bool Narrow>
SB_COLD bool attempt_block(int type, const char* x, const char* y, char* results, int count) {
  const NarrowGrid grid(type);
  u32 settled = kAllLanes;
  for (int i = 0; i * kLanes < count; ++i) {
    const Reals first = load_reals<double>(x, i), second = load_reals<double>(y, i);
    const Rounded<Reals> result = with_operands(F{}, first, second, [&](auto... operands) {
      if constexpr (Narrow) {
        return settle_rough(grid, F::rough(operands...), kRoughRadius<F>);
      } else {
        return attempt<F>(kFloat64, operands...);
      }
    });
    write(results + i * sizeof(Reals), nan_unless(result.settled, result.value));
    settled &= lanes_of(result.settled);
  }
  return settled != kAllLanes;
}

// store_rounded, with a loop that the compiler can vectorise for contiguous results.
SB_COLD void store_block(int type, char* to, i64 stride, const double* values, int count) {
  if (stride != size_of(type)) return store_rounded(type, to, stride, values, 1, count);
  with_float_type(type, [&](auto fixed) {
    constexpr int kType = decltype(fixed)::value;
    if constexpr (kType != kAny) {
      for (int i = 0; i < count; ++i) {
        store_bits(kType, to + i * size_of(kType), encode(kType, values[i]));
      }
    }
  });
}

// The loop is compiled once for all functions.
template <class Attempt, class Finish>
SB_COLD void evaluate_blocks(const Buffers& b, const Evaluation& p, i64 task, int operands,
                             Attempt* attempt_all, Finish* finish) {
  const int type = int(p.type);
  const Offsets& stride = p.axes[0].stride;
  Stage<double, kElementBlock> stages[2];
  alignas(64) double results[kElementBlock];
  const auto staged = [&](int k, i64 offset, i64 step, int count) {
    if (!p.is_immediate(k)) return stages[k](p.operand_type[k], b.in[k] + offset, step, count);
    char element[8];
    store_bits(int(p.operand_type[k]), element, p.load(b, k, 0));
    return stages[k](p.operand_type[k], element, 0, count);
  };
  for_each_block(p, task, [&](Offsets at, int count) {
    if (!p.forced) {
      const char* x = staged(0, at.x, stride.x, count);
      const char* y = operands == 2 ? staged(1, at.y, stride.y, count) : x;
      const bool unsettled = attempt_all(type, x, y, reinterpret_cast<char*>(results), count);
      store_block(type, b.out + at.out, stride.out, results, count);
      if (!unsettled) return;
    }
    for (int i = 0; i < count; ++i) {
      if (p.forced || results[i] != results[i]) finish(b, p, type, advanced(at, stride, i));
    }
  });
}

template <class F>
void evaluate_task(const Buffers& b, const Evaluation& p, i64 task) {
  const auto attempt_all = p.type == kFloat64 ? attempt_block<F, false> : attempt_block<F, true>;
  evaluate_blocks(b, p, task, kOperands<F>, attempt_all, finish_at<F>);
}

inline void integer_power_task(const Buffers& b, const Evaluation& p, i64 task) {
  for_each_block(p, task, [&](Offsets at, int count) {
    for (int i = 0; i < count; ++i) integer_power_at(b, p, advanced(at, p.axes[0].stride, i));
  });
}

}  // namespace sb
