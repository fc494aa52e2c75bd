// Elementwise loops, written for the compiler to vectorise. A task is p.share elements.
#pragma once

#include "cpu/stage.h"
#include "jobs/elementwise.h"

// No step of the loop reads what another writes.
#ifdef __clang__
#define SB_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define SB_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace sb {

constexpr int kElementBlock = 1024;

// Calls visit(offsets, count) for blocks of the task that lie along the first axis.
template <class Visit>
SB_INLINE void for_each_block(const Broadcast& p, i64 task, Visit visit) {
  Range range = Range{0, p.count}.piece(task, p.share);
  while (range.size() > 0) {
    const i64 in_line = p.axes[0].extent - range.begin % p.axes[0].extent;
    const int count = int(lesser<i64>(lesser(in_line, range.size()), kElementBlock));
    visit(locate(p.axes, p.rank, range.begin), count);
    range.begin += count;
  }
}

// `out` may be an operand, element for element.
template <int Type, int Op, class Real>
SB_COLD void apply_block(const char* a, const char* b, const char* c, char* out, i64 stride,
                         int count) {
  const auto one = [&](int i) {
    const i64 at = i * sizeof(Real);
    return apply_in(Type, Op, read<Real>(a + at), read<Real>(b + at), read<Real>(c + at));
  };
  if (stride == size_of(Type)) {
    SB_INDEPENDENT
    for (int i = 0; i < count; ++i) store_bits(Type, out + i * size_of(Type), one(i));
  } else {
    SB_INDEPENDENT
    for (int i = 0; i < count; ++i) store_bits(Type, out + i * stride, one(i));
  }
}

// Needs operands that the result's type holds exactly.
template <int Type, class Real>
void apply_staged(const Buffers& b, const Elementwise& p, i64 task) {
  const Offsets& stride = p.axes[0].stride;
  const int operands = operands_of(int(p.operation));
  Stage<Real, kElementBlock> stages[3];
  const char* in[3] = {};
  for (int k = 0; k < operands; ++k) {
    if (!p.is_immediate(k)) continue;
    char element[8];
    store_bits(int(p.operand_type[k]), element, p.load(b, k, 0));
    convert(stages[k].buffer, int(p.operand_type[k]), element, 0,
            int(lesser<i64>(p.count, kElementBlock)));
    in[k] = reinterpret_cast<const char*>(stages[k].buffer);
  }
  for_each_block(p, task, [&](const Offsets& at, int count) {
    const i64 offsets[3] = {at.x, at.y, at.z}, strides[3] = {stride.x, stride.y, stride.z};
    for (int k = 0; k < 3; ++k) {
      if (k >= operands) {
        in[k] = in[0];
      } else if (!p.is_immediate(k)) {
        in[k] = stages[k].template operator()<1>(p.operand_type[k], b.in[k] + offsets[k],
                                                 strides[k], count);
      }
    }
    with_operation(p.operation, [&](auto operation) {
      apply_block<Type, decltype(operation)::value, Real>(in[0], in[1], in[2], b.out + at.out,
                                                          stride.out, count);
    });
  });
}

inline void elementwise(const Buffers& b, const Elementwise& p, i64 task) {
  switch (p.type) {
    case kFloat64:
      return apply_staged<kFloat64, double>(b, p, task);
    case kFloat32:
      return apply_staged<kFloat32, float>(b, p, task);
    case kFloat16:
      return apply_staged<kFloat16, double>(b, p, task);
    default:
      return apply_staged<kBfloat16, double>(b, p, task);
  }
}

inline void elementwise_mixed(const Buffers& b, const Elementwise& p, i64 task) {
  for_each_block(p, task, [&](Offsets at, int count) {
    for (int i = 0; i < count; ++i, at = advanced(at, p.axes[0].stride, 1))
      apply_mixed_at(b, p, at);
  });
}

}  // namespace sb
