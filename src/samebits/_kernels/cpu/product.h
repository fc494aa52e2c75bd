// The steps around GEMM in a dense product; jobs/product.h has the method. A task is p.share lines.
#pragma once

#include "cpu/reduce.h"
#include "cpu/transpose.h"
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

// Copies some lines from `line` on into the last segments of their panels, and says how many.
inline i64 copy_lines(const Buffers& b, const Product& p, i64 line, i64 most) {
  constexpr int kLines = 32, kTerms = 16;
  const Reduction& r = p.reduction;
  const bool of_a = line < p.a_lines;
  const i64 in_batch = of_a ? p.rows : p.columns, own = of_a ? line : line - p.a_lines;
  const auto of = [&](const Axis& axis) { return of_a ? axis.stride.x : axis.stride.y; };
  const int type = int(of_a ? r.x_type : r.y_type);
  const i64 line_step = of(r.axes[of_a]), term_step = of(r.run),
            panel_step = p.segments(line) * p.depth;
  const char* from =
      b.in[of_a ? kX : kY] + own / in_batch * of(r.axes[2]) + own % in_batch * line_step;
  double* to = p.panel(b, line) + panel_step - p.depth;
  if (line_step != size_of(type) || term_step == size_of(type)) {
    return convert(to, type, from, term_step, int(r.length)), 1;
  }
  const int lines = int(lesser<i64>(lesser(in_batch - own % in_batch, most), kLines));
  for (i64 k = 0; k < r.length; k += kTerms) {
    for (int j = kTerms; j < 2 * kTerms; ++j)
      prefetch_ahead<kLines * 4 + 64, 0>(from + (k + j) * term_step);
    transpose(to + k, panel_step, type, from + k * term_step, term_step,
              int(lesser<i64>(r.length - k, kTerms)), lines);
  }
  return lines;
}

inline void cut_lines(const Buffers& b, const Product& p, i64 task) {
  const Range lines = Range{0, p.fresh_lines}.piece(task, p.share);
  for (i64 line = lines.begin, copied = line; line < lines.end; ++line) {
    if (line == copied) copied += copy_lines(b, p, line, lines.end - line);
    cut_line(b, p, line, VectorTeam{});
  }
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
             row.unscaled(sum, *p.fact(b, kScale, b_line), *p.fact(b, kFlushed, b_line))) &&
         count_repair(p.reduction);
}

// The usual case: one uncut plane, and a narrow result. Stores whole vectors from `column` on, and
// stops at the first that it cannot settle.
template <int Type>
SB_COLD i64 store_while_settled(const Buffers& b, const Product& p, const ProductRow& row,
                                i64 column) {
  const Reduction& r = p.reduction;
  const auto fact = [&](int which) { return p.fact(b, which, row.first_column); };
  const double *plane = p.at<double>(b, p.planes_at) + row.line * p.columns, *norms = fact(kNorm0),
               *scales = fact(kScale), *rounds = fact(kRounds);
  // Slack counts 1.5 times, and the rest covers the test's own roundings .
  const double factor = 1.6 * row.facts[kNorm0] * p.error_factor, scale = row.facts[kScale],
               row_rounds = row.facts[kRounds];
  const int addend_type = int(r.addend_type);
  const i64 addend_step = r.axes[0].stride.z, end = p.columns - kLanes;
  const char* addends = b.in[kAddend] + row.at.z;
  char* out = b.out + row.at.out;
  const VectorTeam team;
  for (; column <= end; column += kLanes) {
    const Reals both = team.load(scales + column) * scale;
    const Reals radius = greater(team.load(rounds + column), splat<Reals>(row_rounds)) *
                         (team.load(norms + column) * factor);
    Interval<Reals> sum = {(team.load(plane + column) + 0.0) * both, radius * both};
    if (addend_type != kAny)
      sum.add(load_lanes(addend_type, addends + column * addend_step, addend_step, kLanes));
    if (!store_intervals<Type>(out + column * size_of(Type), size_of(Type), sum)) break;
  }
  return column;
}

inline void finish_product(const Buffers& b, const Product& p, i64 task) {
  const Reduction& r = p.reduction;
  const Offsets& across = r.axes[0].stride;
  const Range lines = Range{0, p.a_lines}.piece(task, p.share);
  ExactQueue queue(b, r);
  // Narrow operands never leave the range of float64, and are never flushed.
  const bool usual = p.planes == 1 && !is_wide(int(r.x_type)) && !is_wide(int(r.y_type)) &&
                     !is_wide(int(r.formula.type)) && across.out == size_of(int(r.formula.type)) &&
                     r.rounds_fast_pass();
  with_type(r.formula.type, [&](auto fixed) {
    const int type = type_or<decltype(fixed)::value>(r.formula.type);
    for (i64 line = lines.begin; line < lines.end; ++line) {
      const ProductRow row(b, p, line);
      for (i64 column = 0; column < p.columns; column += kLanes) {
        if (usual)
          with_narrow_type(type, [&](auto narrow) {
            column = store_while_settled<decltype(narrow)::value>(b, p, row, column);
          });
        if (column == p.columns) break;
        const int count = int(lesser<i64>(p.columns - column, kLanes));
        const Offsets at = advanced(row.at, across, column);
        u32 left = kAllLanes >> (kLanes - count);
        if (count == kLanes && r.rounds_fast_pass()) {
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
