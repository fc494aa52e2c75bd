// The steps around INT8 GEMM in a dense product; jobs/residues.h has the method.
#include "cuda/product.h"
#include "jobs/moduli_survey.h"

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

SB_KERNEL(narrow_residues, Residues, kSmallBlock, 5) { take_residues<false>(b, p, thread_index()); }
SB_KERNEL(wide_residues, Residues, kSmallBlock, 5) { take_residues<true>(b, p, thread_index()); }
SB_KERNEL(residue_facts, Residues, kSmallBlock) { gather_facts(b, p, thread_index()); }

SB_KERNEL(finish_residues, Residues, kSmallBlock, 8) {
  clear_worklist_if_alone(b);
  with_width(p, [&](auto slots, auto limbs, auto type) {
    constexpr int kSlots = decltype(slots)::value, kUsed = decltype(limbs)::value,
                  kType = decltype(type)::value;
    finish_elements(b, p.product, [&](const ProductRow& row, i64 column) {
      return store_rebuilt<kSlots, kUsed, kType>(b, p, row, column);
    });
  });
}
