// The steps around INT8 GEMM in a dense product; jobs/residues.h has the method.
#include "cuda/product.h"
#include "jobs/moduli_survey.h"
#include "jobs/rebuild.h"

using namespace sb;

struct BlockTeam {
  Lane lane;

  template <class Combine>
  SB_INLINE double combined(double x, Combine combine) const {
    __shared__ double of_warp[kBlock / kWarp];
    x = combined_in_warp(x, combine);
    __syncthreads();
    if (lane.index % kWarp == 0) of_warp[lane.index / kWarp] = x;
    __syncthreads();
    x = of_warp[0];
    for (int i = 1; i < kBlock / kWarp; ++i) x = combine(x, of_warp[i]);
    return x;
  }
  SB_INLINE double sum(double x) const {
    return combined(x, [](double s, double t) { return s + t; });
  }
  SB_INLINE double max(double x) const {
    return combined(x, [](double s, double t) { return greater(s, t); });
  }
};

SB_KERNEL(survey_elements, Residues, kBlock) {
  survey_element(b, p, blockIdx.x, BlockTeam{{int(threadIdx.x), kBlock}});
}
SB_KERNEL(pick_moduli, Residues, kBlock) {
  choose_moduli(b, p, BlockTeam{{int(threadIdx.x), kBlock}});
}

SB_KERNEL(narrow_residues, Residues, kSmallBlock, 4) { take_residues<false>(b, p, thread_index()); }
SB_KERNEL(wide_residues, Residues, kSmallBlock, 5) { take_residues<true>(b, p, thread_index()); }
SB_KERNEL(residue_facts, Residues, kSmallBlock) { gather_facts(b, p, thread_index()); }

SB_KERNEL(finish_residues, Residues, kSmallBlock, 8) {
  clear_worklist_if_alone(b);
  finish_elements(b, p.product, [&](const ProductRow& row, i64 column) {
    return store_exactly_rebuilt(b, p, row, column);
  });
}

// A warp takes 128 columns of p.product.share rows.
SB_KERNEL(finish_fours, Residues, kSmallBlock, 4) {
  clear_worklist_if_alone(b);
  const Product& product = p.product;
  const u32 warp = u32(thread_index() / kWarp), per_row = u32(ceil_div(product.columns, 4 * kWarp));
  const i64 first = 4 * (warp % per_row * kWarp + threadIdx.x % kWarp);
  if (first >= product.columns) return;
  const FourColumns columns(b, p, first);
  const Range rows = Range{0, product.rows}.piece(warp / per_row, product.share);
  SB_NO_UNROLL
  for (i64 line = rows.begin; line < rows.end; ++line) {
    columns.store(b, p, line, [&](i64 column) {
      defer(b, product.reduction, line * product.columns + column, product.reduction.length);
    });
  }
}
