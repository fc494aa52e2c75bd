// The steps around INT8 GEMM in a dense product; jobs/residues.h has the method.
#include "cuda/product.h"
#include "jobs/moduli_survey.h"
#include "jobs/rebuild.h"

using namespace sb;
#ifndef SB_BLOCKS
#define SB_BLOCKS 4
#endif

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
  // repair.cu is bound by memory unless a line's entries lie side by side.
  const Reduction& r = p.product.reduction;
  const int size = size_of(int(r.x_type));
  const bool narrow = !is_wide(int(r.element()));
  choose_moduli(b, p, BlockTeam{{int(threadIdx.x), kBlock}},
                narrow && r.run.stride.x == size && r.run.stride.y == size);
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
SB_KERNEL(finish_fours, Residues, kSmallBlock, SB_BLOCKS) {
  clear_worklist_if_alone(b);
  const Product& product = p.product;
  const u32 warp = u32(thread_index() / kWarp), per_row = u32(ceil_div(product.columns, 4 * kWarp));
  const i64 first = 4 * (warp % per_row * kWarp + threadIdx.x % kWarp);
  if (first >= product.columns) return;
  const Range rows = Range{0, product.rows}.piece(warp / per_row, product.share);
#if SB_PREFETCH
  if (threadIdx.x % 8 == 0) {
    SB_NO_UNROLL
    for (i64 line = rows.begin; line < rows.end; ++line) {
      const char* products = product.at<char>(b, product.planes_at + 4 * (line * p.padded_columns + first));
      SB_NO_UNROLL
      for (int k = 0; k < p.moduli; ++k)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(products + p.modulus[k].plane_at));
    }
  }
#endif
  const FourColumns columns(b, p, first);
  SB_NO_UNROLL
  for (i64 line = rows.begin; line < rows.end; ++line) {
    columns.store(b, p, line, [&](i64 column) {
      defer(b, product.reduction, line * product.columns + column, product.reduction.length);
    });
  }
}
