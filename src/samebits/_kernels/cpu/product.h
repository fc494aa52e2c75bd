// The steps around GEMM in a dense product; jobs/product.h has the method. A task is p.tile lines.
#pragma once

#include "cpu/reduce.h"
#include "jobs/product.h"

namespace sb {

struct VectorTeam {
  using Real = Reals;
  static constexpr int kWidth = kLanes;

  SB_INLINE Reals load(const double* from) const {
    return read<Reals>(reinterpret_cast<const char*>(from));
  }
  SB_INLINE void store(double* to, Reals x) const { write(reinterpret_cast<char*>(to), x); }
  SB_INLINE u32 nonzero(Reals x) const { return lanes_of(x != 0); }
  SB_INLINE void zero(double* line, i64 begin, i64 end) const {
    for (i64 k = begin; k < end; ++k) line[k] = 0;
  }
  SB_INLINE double sum(Reals x) const { return sum_of_lanes(x); }
  SB_INLINE double max(Reals x) const {
    double most = 0;
    for (int i = 0; i < kLanes; ++i) most = greater(most, double(x[i]));
    return most;
  }
};

inline void cut_lines(const Buffers& b, const Product& p, i64 task) {
  const Range lines = Range{0, p.fresh_lines}.piece(task, p.tile);
  for (i64 line = lines.begin; line < lines.end; ++line) cut_line(b, p, line, VectorTeam{});
}

// Panels are far quicker to sum than a strided column. a's segments add up to its line.
SB_COLD bool store_from_panels(const Buffers& b, const Product& p, const ProductRow& row,
                               i64 column, const Offsets& at) {
  const i64 b_line = row.first_column + column;
  Tally<Reals, kProducts> lanes{};
  const auto segment = [&](i64 line, i64 j) {
    return reinterpret_cast<const char*>(p.panel(b, line) + j * p.depth);
  };
  for (i64 j = 0; j <= p.cuts; ++j) {
    add_contiguous<double, kProducts, kCompensated>(
        lanes, segment(row.line, j), segment(b_line, 2 * p.cuts), int(p.depth / kLanes));
  }
  Estimate<double> sum = merge_lanes(lanes).sum[0];
  sum.slack += kUnderflowLoss;  // these parts need not be multiples of 2^-52
  return store_estimate(
      b, p.reduction, at,
      row.unscaled(sum, *p.fact(b, kScale, b_line), *p.fact(b, kFlushed, b_line)));
}

inline void finish_product(const Buffers& b, const Product& p, i64 task) {
  const Reduction& r = p.reduction;
  const Offsets& across = r.axes[0].stride;
  const Range lines = Range{0, p.a_lines}.piece(task, p.tile);
  ExactQueue queue(b, r);
  with_type(r.formula.type, [&](auto fixed) {
    const int type = type_or<decltype(fixed)::value>(r.formula.type);
    for (i64 line = lines.begin; line < lines.end; ++line) {
      const ProductRow row(b, p, line);
      for (i64 column = 0; column < p.columns; column += kLanes) {
        const int count = int(lesser<i64>(p.columns - column, kLanes));
        const Offsets at = advanced(row.at, across, column);
        u32 left = kAllLanes >> (kLanes - count);
        if (count == kLanes && !r.skips_fast_pass) {
          Estimate<Reals> sum =
              row.estimate<Reals>(b, p, column,
                                  [](const double* x) { return VectorTeam{}.load(x); })
                  .sum[0];
          if (r.addend_type != kAny)
            sum.add(load_lanes(int(r.addend_type), b.in[kAddend] + at.z, across.z, count));
          const Rounded<Reals> quick = settle_quickly(type, sum);
          store_lanes(type, b.out + at.out, across.out, quick.value, count);
          left &= ~lanes_of(quick.settled);
        }
        for (; left != 0; left &= left - 1) {
          const int lane = __builtin_ctz(left);
          const Offsets own = advanced(at, across, lane);
          if (!store_element(b, p, row, column + lane) &&
              !store_from_panels(b, p, row, column + lane, own))
            queue.push(own);
        }
      }
    }
  });
}

inline void survey_product(const Buffers& b, const Product& p, i64) {
  double misses = 0;
  for (i64 output = 0; output < p.reduction.outputs; ++output)
    misses += survey_misses(b, p, output);
  write(b.out, misses);
}

}  // namespace sb
