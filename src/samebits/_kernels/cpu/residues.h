// The INT8 route on the CPU, for float64 products that cancel too much for slices, and for tests.
// A task is p.product.share items, lines or rows.
#pragma once

#include "cpu/exact.h"
#include "jobs/moduli_survey.h"
#include "jobs/rebuild.h"

namespace sb {

struct LoneTeam {
  Lane lane = {0, 1};

  double sum(double x) const { return x; }
  double max(double x) const { return x; }
};

inline void survey_moduli(const Buffers& b, const Residues& p, i64) {
  for (i64 sample = 0; sample < kSamples; ++sample) survey_element(b, p, sample, LoneTeam{});
  choose_moduli(b, p, LoneTeam{});
}

template <bool Wide>
void take_all_residues(const Buffers& b, const Residues& p, i64 task) {
  const Range items =
      Range{0, p.product.fresh_lines * p.stretches * p.groups}.piece(task, p.product.share);
  for (i64 item = items.begin; item < items.end; ++item) take_residues<Wide>(b, p, item);
}

inline void residue_facts(const Buffers& b, const Residues& p, i64) {
  for (i64 line = 0; line < p.product.lines; ++line) gather_facts(b, p, line);
}

inline void finish_residues(const Buffers& b, const Residues& p, i64 task) {
  const Reduction& r = p.product.reduction;
  const Range rows = Range{0, p.product.rows}.piece(task, p.product.share);
  ExactQueue queue(b, r);
  for (i64 line = rows.begin; line < rows.end; ++line) {
    const ProductRow row(b, p.product, line);
    for (i64 column = 0; column < p.product.columns; ++column) {
      if (!store_exactly_rebuilt(b, p, row, column))
        queue.push(advanced(row.at, r.axes[0].stride, column));
    }
  }
}

inline void finish_fours(const Buffers& b, const Residues& p, i64 task) {
  const Range rows = Range{0, p.product.rows}.piece(task, p.product.share);
  const Reduction& r = p.product.reduction;
  ExactQueue queue(b, r);
  for (i64 first = 0; first < p.product.columns; first += 4) {
    const FourColumns columns(b, p, first);
    for (i64 line = rows.begin; line < rows.end; ++line) {
      columns.store(b, p, line, [&](i64 column) {
        queue.push(r.locate_output(line * p.product.columns + column));
      });
    }
  }
}

}  // namespace sb
