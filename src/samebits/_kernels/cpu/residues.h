// The INT8 route on the CPU. The planner never picks it there; it lets tests run the arithmetic.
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
void take_all_residues(const Buffers& b, const Residues& p, i64) {
  const i64 items = p.product.fresh_lines * p.stretches * p.groups;
  for (i64 item = 0; item < items; ++item) take_residues<Wide>(b, p, item);
  for (i64 line = 0; line < p.product.lines; ++line) gather_facts(b, p, line);
}

inline void finish_residues(const Buffers& b, const Residues& p, i64) {
  const Reduction& r = p.product.reduction;
  ExactQueue queue(b, r);
  for (i64 line = 0; line < p.product.rows; ++line) {
    const ProductRow row(b, p.product, line);
    for (i64 column = 0; column < p.product.columns; ++column) {
      if (!store_exactly_rebuilt(b, p, row, column))
        queue.push(advanced(row.at, r.axes[0].stride, column));
    }
  }
}

inline void finish_fours(const Buffers& b, const Residues& p, i64) {
  const Reduction& r = p.product.reduction;
  ExactQueue queue(b, r);
  for (i64 first = 0; first < p.product.columns; first += 4) {
    const FourColumns columns(b, p, first);
    for (i64 line = 0; line < p.product.rows; ++line) {
      columns.store(b, p, line, [&](i64 column) {
        queue.push(r.locate_output(line * p.product.columns + column));
      });
    }
  }
}

}  // namespace sb
