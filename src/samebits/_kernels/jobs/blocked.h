// Skinny products of narrow floats. The first kept axis runs over the *many* lines of one operand
// and the second over the *few* of the other; an entry of the many is read once for a block of the
// few.
#pragma once

#include "jobs/reduction.h"

namespace sb {

// A plain sum of exact products, with the sum of their magnitudes.
template <class Real>
struct PlainSum {
  Real sum, size;

  SB_INLINE void add(Real a, Real b) {
    sum = add_exact_product(sum, a, b), size = add_exact_product(size, magnitude(a), magnitude(b));
  }

  // In any order, n <= 2^20 terms lose under 1.001 n u size; slack counts 1.5 times.
  SB_INLINE Tally<Real, kProducts> tally(i64 terms) const {
    return {{{sum, Real{}, size * (double(terms) * 0x1.6p-54)}}};
  }
  SB_INLINE Interval<Real> interval(i64 terms) const {
    return {sum, size * (double(terms + 2) * 0x1.01p-53)};
  }
};

struct Operand {
  const char* first;
  int type;
  i64 line_step, term_step;
};

// The two operands at an output and a term.
struct BlockOperands {
  Operand many, few;

  SB_INLINE BlockOperands(const Buffers& b, const Reduction& p, const Offsets& at, i64 term) {
    const bool many_is_x = p.axes[0].stride.y == 0 && p.axes[1].stride.x == 0;
    const Offsets &run = p.run.stride, &x_axis = p.axes[!many_is_x].stride,
                  &y_axis = p.axes[many_is_x].stride;
    const Operand x = {b.in[kX] + at.x + term * run.x, int(p.x_type), x_axis.x, run.x};
    const Operand y = {b.in[kY] + at.y + term * run.y, int(p.y_type), y_axis.y, run.y};
    many = many_is_x ? x : y, few = many_is_x ? y : x;
  }
};

// Block `index` of `size` of the few lines, over all batches: its first output, and its lines.
struct FewBlock {
  i64 first;
  int count;

  SB_INLINE FewBlock(const Reduction& p, i64 index, int size) {
    const i64 few = p.axes[1].extent, blocks = ceil_div(few, size);
    const i64 batch = i64(u64(index) / u64(blocks));
    const Range lines = Range{0, few}.piece(index - batch * blocks, size);
    first = (batch * few + lines.begin) * p.axes[0].extent, count = int(lines.size());
  }
};

}  // namespace sb
