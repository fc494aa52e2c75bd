// Chooses the number of moduli from a sample of the product. It decides speed alone, never a bit.
#pragma once

#include "jobs/residues.h"

namespace sb {

constexpr int kSamples = 128;

// For one element and each choice, the chance that the bound leaves it unsettled.
// A Team has `lane`, and sum and max over its lanes.
template <class Team>
SB_INLINE void survey_element(const Buffers& b, const Residues& p, i64 sample, Team team) {
  const Reduction& r = p.product.reduction;
  // Eight samples take neighbouring lines, which share their sectors if they are strided.
  const i64 cluster = sample / 8, clusters = kSamples / 8;
  const auto line = [&](i64 place, i64 within, i64 lines) {
    return (place * lines / clusters / 8 * 8 + within) % lines;
  };
  const i64 row = line(cluster, sample % 8, p.product.rows);
  const i64 column = line((7 * cluster + 3) % clusters, sample % 8, p.product.columns);
  const Offsets at = advanced(advanced({}, r.axes[0].stride, column), r.axes[1].stride, row);
  const auto for_each_term = [&](auto visit) {
    read_dense<kAny, 4, 1>(b, r, true, at, {0, r.length}, team.lane, [&](const auto& batch) {
      SB_UNROLL
      for (int i = 0; i < batch.size; ++i) {
        const double pair[2] = {to_nearest_double(int(r.x_type), batch.x[i]),
                                to_nearest_double(int(r.y_type), batch.y[i])};
        visit(pair);
      }
    });
  };
  double sum = 0, terms = 0, squares[2] = {}, largest[2] = {};
  for_each_term([&](const double (&pair)[2]) {
    sum += pair[0] * pair[1], terms += pair[0] != 0 && pair[1] != 0;
    for (int j = 0; j < 2; ++j)
      squares[j] += pair[j] * pair[j], largest[j] = greater(magnitude(pair[j]), largest[j]);
  });
  sum = team.sum(sum), terms = team.sum(terms);
  double anchor[2][kChoices], loss[kChoices] = {};
  bool usable = true;
  SB_UNROLL
  for (int j = 0; j < 2; ++j) {
    const double norm = root(team.sum(squares[j]));
    largest[j] = team.max(largest[j]);
    usable &= norm > 0x1p-400 && norm < 0x1p400;
    SB_UNROLL
    for (int k = 0; k < kChoices; ++k) {
      anchor[j][k] =
          kIntegerAnchor * power_of_two(usable ? exponent_for(norm, p.norm_limit[k]) : 0);
    }
  }
  for_each_term([&](const double (&pair)[2]) {
    SB_UNROLL
    for (int k = 0; k < 2 * kChoices; ++k) {
      const double x = pair[k % 2], a = anchor[k % 2][k / 2];
      loss[k / 2] += magnitude(x) < a / 4 ? magnitude(x - ((x + a) - a)) * largest[1 - k % 2] : 0;
    }
  });
  const double last_place =
      magnitude(sum) * power_of_two(-FloatFormat(int(r.formula.type)).precision);
  SB_UNROLL
  for (int k = 0; k < kChoices; ++k) {
    const double width = 2 * team.sum(loss[k]);
    const bool evident = terms <= 16 || !is_finite(sum);
    const double chance = evident      ? 0
                          : !usable    ? 1
                          : width == 0 ? 0
                                       : lesser(width / last_place, 1.0);
    if (team.lane.index == 0) p.product.at<double>(b, 0)[k * kSamples + sample] = chance;
  }
}

// Writes the cheapest choice, or kChoices if none is any good.
template <class Team>
SB_INLINE void choose_moduli(const Buffers& b, const Residues& p, Team team) {
  constexpr double kHopeless = 500;  // costs are in moduli, for one element
  // About twice the true cost, as a small sample misses the tiniest results, which fail most.
  const double repair = p.product.reduction.formula.type == kFloat64 ? 20000 : 8000;
  double best = kChoices, least = kHopeless, unseen = 0;
  for (int k = 0; k < kChoices; ++k) {
    double total = 0, worst = 0, some_lose_nothing = 0;
    for (int i = team.lane.index; i < kSamples; i += team.lane.lanes) {
      const double chance = p.product.at<double>(b, 0)[k * kSamples + i];
      total += chance, worst = greater(chance, worst), some_lose_nothing += chance == 0;
    }
    // One result that happens to be tiny should not decide.
    const double share = greater((team.sum(total) - team.max(worst)) / kSamples, unseen);
    // Where only some lines lose anything, a further modulus leaves a sixteenth of them doing so,
    // which may be too few for the sample to show.
    unseen = team.max(some_lose_nothing) != 0 ? share / 16 : 0;
    const double cost = k + repair * share;
    if (cost < least) best = k, least = cost;
  }
  if (team.lane.index == 0) write(b.out, best);
}

}  // namespace sb
