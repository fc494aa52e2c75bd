// A dense product through float64 GEMM, with operands cut into slices whose products are exact
// (after Ozaki, Ogita, Oishi and Rump). docs/matmul.md has the bound.
//
// A *line* is a row of a or a column of b, as float64s in a panel. With L cuts, slices S and
// remainders R, a's line holds S1 ... SL, RL and b's holds SL ... S1, RL ... R0, so that each GEMM
// reads one stretch of both.
#pragma once

#include "jobs/reduction.h"

namespace sb {

constexpr int kPanels = 3;  // the input that holds panels, facts, masks and planes

// What cutting learns about each line.
enum Fact : int {
  kNorm0,
  kNorm1,
  kNorm2,    // bounds on the 2-norms of the segments in the inexact GEMM
  kScale,    // the power of two that undoes the scaling; NaN if the line is unusable
  kRounds,   // 0 if the line is whole and uncut: two such lines multiply exactly. Otherwise 1
  kFlushed,  // a bound on what flushing tiny entries costs; NaN or infinity if the line holds one
  kFirstWord,
  kEndWord,  // the span of its mask that is not zero
  kFacts,
};

// _plans.work.product describes each field.
struct Product {
  i64 cuts, planes;
  double error_factor, second_unit;
  i64 rows, columns, a_lines, lines, fresh_lines, depth;
  i64 b_at, facts_at, masks_at, planes_at, mask_word_stride, mask_line_stride, share;
  Reduction reduction;  // kept axes: columns, rows, batch

  template <class T>
  SB_INLINE T* at(const Buffers& b, i64 offset) const {
    return reinterpret_cast<T*>(const_cast<char*>(b.in[kPanels]) + offset);
  }
  SB_INLINE i64 segments(i64 line) const { return line < a_lines ? cuts + 1 : 2 * cuts + 1; }
  SB_INLINE double* panel(const Buffers& b, i64 line) const {
    const bool of_a = line < a_lines;
    return at<double>(b, of_a ? 0 : b_at) + (of_a ? line : line - a_lines) * segments(line) * depth;
  }
  SB_INLINE double* fact(const Buffers& b, int which, i64 line) const {
    return at<double>(b, facts_at) + which * lines + line;
  }
  // Bit k of word w says that entry 32 w + k is not zero or, if kFlushed is infinite, that it is
  // too.
  SB_INLINE u32& mask(const Buffers& b, i64 line, i64 word) const {
    return at<u32>(b, masks_at)[line * mask_line_stride + word * mask_word_stride];
  }
};

SB_INLINE void note_span(const Buffers& b, const Product& p, i64 line) {
  Range words = {0, p.depth / 32};
  while (words.size() > 0 && p.mask(b, line, words.begin) == 0) ++words.begin;
  while (words.size() > 0 && p.mask(b, line, words.end - 1) == 0) --words.end;
  *p.fact(b, kFirstWord, line) = double(words.begin),
                         *p.fact(b, kEndWord, line) = double(words.end);
}

// Multiplies by 2^exponent in two steps, as that alone may be out of range.
struct Scaling {
  double first, second;

  SB_INLINE explicit Scaling(int exponent)
      : first(power_of_two(exponent / 2)), second(power_of_two(exponent - exponent / 2)) {}
  template <class Real>
  SB_INLINE Real operator()(Real x) const {
    return x * first * second;
  }
};

// The least e with x < 2^e. Needs a finite x > 0.
SB_INLINE int exponent_above(double x) {
  const Dyadic parts = decode(kFloat64, u64(bits_of(x)));
  return parts.exponent + 64 - leading_zeros(parts.mantissa);
}

// Scales a line to a 2-norm of at most 2^26 and cuts it in place; its last segment holds the input.
// A Team is a vector or a warp of kWidth lanes, with load, store, sum, max and nonzero.
template <class Team>
SB_INLINE void cut_line(const Buffers& b, const Product& p, i64 line, Team team) {
  using Real = typename Team::Real;
  const i64 depth = p.depth, cuts = p.cuts;
  const bool of_a = line < p.a_lines;
  double* panel = p.panel(b, line);
  double* source = panel + (p.segments(line) - 1) * depth;
  team.zero(source, p.reduction.length, depth);

  Real largest{}, nans{};
  for (i64 word = 0; word < depth / 32; ++word) {
    u32 nonzero = 0;
    SB_UNROLL
    for (int k = 0; k < 32; k += Team::kWidth) {
      const Real x = team.load(source + 32 * word + k);
      largest = greater(magnitude(x), largest);
      nans = x != x ? splat<Real>(1) : nans;
      nonzero |= team.nonzero(x) << k;
    }
    p.mask(b, line, word) = nonzero;
  }
  const double top = team.max(largest);
  const bool has_nan = team.max(nans) != 0, usable = !has_nan && is_finite(top);
  for (i64 word = 0; !usable && word < depth / 32; ++word) {
    u32 infinite = 0;
    for (int k = 0; k < 32; k += Team::kWidth) {
      const Real x = team.load(source + 32 * word + k);
      infinite |= team.nonzero(x - x) << k;
    }
    p.mask(b, line, word) = infinite;
  }
  note_span(b, p, line);

  int exponent = 0;
  if (usable && top > 0) {
    const Scaling to_unit(-exponent_above(top));
    Real squares{};
    for (i64 k = 0; k < depth; k += Team::kWidth) {
      const Real x = to_unit(team.load(source + k));
      squares += x * x;
    }
    exponent = exponent_above(top) + exponent_above(norm_bound(team.sum(squares))) - 26;
  }

  const Scaling scale(-exponent);
  const double first_anchor = 0x1.8p52, second_anchor = first_anchor * p.second_unit;
  Real squares[3] = {Real{}, Real{}, Real{}}, flushed{}, fraction{};
  for (i64 k = 0; k < depth; k += Team::kWidth) {
    const Real x = usable ? team.load(source + k) : Real{}, scaled = scale(x);
    // BLAS threads may flush subnormals, so nothing that small may reach them.
    const Real r0 = magnitude(scaled) < 0x1p-400 ? Real{} : scaled;
    flushed = ((r0 == 0) & (x != 0)) ? splat<Real>(0x1p-300) : flushed;
    const Real s1 = (r0 + first_anchor) - first_anchor, r1 = r0 - s1;
    const Real s2 = (r1 + second_anchor) - second_anchor, r2 = r1 - s2;
    fraction = greater(magnitude(r1), fraction);
    const auto put = [&](int segment, Real value) {
      team.store(panel + segment * depth + k, value);
    };
    const auto put_inexact = [&](int j, Real value) {
      put(int(of_a ? j : cuts + j), value);
      squares[j] += value * value;
    };
    if (cuts == 0) {
      put_inexact(0, r0);
    } else if (cuts == 1) {
      if (!of_a) put(0, s1);
      put_inexact(0, of_a ? s1 : r1), put_inexact(1, of_a ? r1 : r0);
    } else {
      if (!of_a) put(0, s2), put(1, s1);
      put_inexact(0, of_a ? s1 : r2), put_inexact(1, of_a ? s2 : r1),
          put_inexact(2, of_a ? r2 : r0);
    }
  }
  SB_UNROLL
  for (int j = 0; j < 3; ++j) *p.fact(b, kNorm0 + j, line) = norm_bound(team.sum(squares[j]));
  const double nan = real_of(-1), loss = team.max(flushed);
  const bool in_range = exponent >= -1022 && exponent <= 1023;
  *p.fact(b, kScale, line) = usable && in_range ? power_of_two(exponent) : nan;
  *p.fact(b, kRounds, line) = team.max(fraction) != 0 || cuts > 0;
  *p.fact(b, kFlushed, line) = has_nan ? nan : usable ? loss : top;
}

// One row of one batch, against the columns of that batch.
struct ProductRow {
  i64 line, first_column;
  Offsets at;
  double facts[kFlushed + 1];

  SB_INLINE ProductRow(const Buffers& b, const Product& p, i64 a_line) : line(a_line) {
    const i64 batch = line / p.rows;
    first_column = p.a_lines + batch * p.columns;
    at = advanced(advanced({}, p.reduction.axes[2].stride, batch), p.reduction.axes[1].stride,
                  line - batch * p.rows);
    SB_UNROLL
    for (int k = 0; k <= kFlushed; ++k) facts[k] = *p.fact(b, k, line);
  }

  // Undoes the scaling. Where slack is zero the parts are multiples of 2^-52, so that is exact.
  template <class Real>
  SB_INLINE Tally<Real, kProducts> unscaled(Estimate<Real> x, Real column_scale,
                                            Real column_flushed) const {
    const Real both = column_scale * facts[kScale];
    const Real scale = both >= 0x1p-900 ? both : splat<Real>(real_of(-1));
    const Real slack = x.slack + (column_flushed + facts[kFlushed]);
    return {{{x.hi * scale, x.lo * scale, slack != 0 ? slack * scale + kUnderflowLoss : Real{}}}};
  }

  // The elements from `column` on, as many as load(address) reads.
  template <class Real, class Load>
  SB_INLINE Tally<Real, kProducts> estimate(const Buffers& b, const Product& p, i64 column,
                                            Load load) const {
    const auto of_column = [&](int which) { return load(p.fact(b, which, first_column + column)); };
    const double* plane = p.at<double>(b, p.planes_at) + line * p.columns + column;
    Estimate<Real> sum = {load(plane), Real{}, Real{}};
    for (i64 k = 1; k < p.planes; ++k) sum.add(load(plane + k * p.reduction.outputs));
    Real size = of_column(kNorm0) * facts[kNorm0];
    if (p.cuts > 0) size += of_column(kNorm1) * facts[kNorm1] + of_column(kNorm2) * facts[kNorm2];
    sum.slack += greater(of_column(kRounds), splat<Real>(facts[kRounds])) * (size * p.error_factor);
    sum.hi += 0.0;  // an exact zero is +0
    return unscaled(sum, of_column(kScale), of_column(kFlushed));
  }
};

// Calls visit(a's entry, b's entry) for the terms in the masks of both lines, while it returns
// true.
template <class Visit>
SB_INLINE bool for_each_marked(const Buffers& b, const Product& p, i64 one, i64 other,
                               const Offsets& at, Visit visit) {
  const Reduction& r = p.reduction;
  const u32 *one_mask = &p.mask(b, one, 0), *other_mask = &p.mask(b, other, 0);
  const i64 first = i64(greater(*p.fact(b, kFirstWord, one), *p.fact(b, kFirstWord, other)));
  const i64 end = i64(lesser(*p.fact(b, kEndWord, one), *p.fact(b, kEndWord, other)));
  const i64 stride = p.mask_word_stride;
  for (i64 word = first; word < end; ++word) {
    for (u32 both = one_mask[word * stride] & other_mask[word * stride]; both != 0;
         both &= both - 1) {
      const Offsets term =
          advanced(at, r.run.stride, 32 * word + 63 - leading_zeros(both & (0 - both)));
      if (!visit(load_double(int(r.x_type), b.in[kX] + term.x),
                 load_double(int(r.y_type), b.in[kY] + term.y)))
        return false;
    }
  }
  return true;
}

// Finishes what GEMM cannot prove but is cheap to see: a NaN or an infinity in either line, and
// elements with few nonzero terms, which are the zeros and ties of triangular, one-hot and banded
// operands.
SB_COLD bool store_if_evident(const Buffers& b, const Product& p, i64 a_line, i64 b_line,
                              Offsets at) {
  constexpr int kFewTerms = 16;
  const auto is_long = [](i64 type) { return type == kInt64 || type == kUint64; };
  const double flushed = *p.fact(b, kFlushed, a_line) + *p.fact(b, kFlushed, b_line);
  if (flushed != flushed && (is_long(p.reduction.x_type) || is_long(p.reduction.y_type))) {
    return false;  // that NaN may stand for an integer that float64 does not hold
  }
  if (!is_finite(flushed)) {
    double sum = flushed != flushed ? flushed : 0;
    SB_NO_UNROLL
    for (int k = 0; k < 2; ++k) {
      const i64 line = k == 0 ? a_line : b_line;
      if (sum != sum || is_finite(*p.fact(b, kFlushed, line))) continue;
      for_each_marked(b, p, line, line, at,
                      [&](double x, double y) { return sum += x * y, sum == sum; });
    }
    return store_if_not_finite(b, p.reduction, at, sum);
  }
  if (!is_finite(*p.fact(b, kScale, a_line)) || !is_finite(*p.fact(b, kScale, b_line)))
    return false;
  Tally<double, kProducts> tally{};
  int terms = 0;
  const auto add = [&](double x, double y) {
    return tally.sum[0].add_product(x, y), ++terms <= kFewTerms;
  };
  return for_each_marked(b, p, a_line, b_line, at, add) &&
         store_estimate(b, p.reduction, at, tally);
}

// False if the element needs to be summed term by term.
SB_INLINE bool store_element(const Buffers& b, const Product& p, const ProductRow& row,
                             i64 column) {
  const Offsets at = advanced(row.at, p.reduction.axes[0].stride, column);
  return store_estimate(b, p.reduction, at,
                        row.estimate<double>(b, p, column, [](const double* x) { return *x; })) ||
         store_if_evident(b, p, row.line, row.first_column + column, at);
}

// A survey finishes a sample of the product into the workspace, and counts what is left.
SB_INLINE bool survey_misses(Buffers b, const Product& p, i64 output) {
  b.out = p.at<char>(b, p.planes_at + 8 * p.planes * p.reduction.outputs);
  return !store_element(b, p, ProductRow(b, p, output / p.columns), output % p.columns);
}

}  // namespace sb
