// The steps around GEMM in a dense product; jobs/product.h has the method.
#include "cuda/product.h"

using namespace sb;

struct WarpTeam {
  using Real = double;
  static constexpr int kWidth = kWarp;
  int lane;

  SB_INLINE double load(const double* from) const { return from[lane]; }
  SB_INLINE void store(double* to, double x) const { to[lane] = x; }
  SB_INLINE u32 nonzero(double x) const { return __ballot_sync(kWholeWarp, x != 0); }
  // Each lane zeroes the entry that it will read.
  SB_INLINE void zero(double* line, i64 begin, i64 end) const {
    if (end - kWarp + lane >= begin) line[end - kWarp + lane] = 0;
  }
  SB_INLINE double sum(double x) const {
    return combined_in_warp(x, [](double s, double t) { return s + t; });
  }
  SB_INLINE double max(double x) const {
    return combined_in_warp(x, [](double s, double t) { return greater(s, t); });
  }
};

SB_KERNEL(cut_lines, Product, kSmallBlock) {
  const i64 line = thread_index() / kWarp;
  if (line < p.fresh_lines) cut_line(b, p, line, WarpTeam{int(threadIdx.x % kWarp)});
}

SB_KERNEL(finish_product, Product, kSmallBlock, 8) {
  clear_worklist_if_alone(b);
  finish_elements(
      b, p, [&](const ProductRow& row, i64 column) { return store_element(b, p, row, column); });
}

// One block.
SB_KERNEL(survey_product, Product, kBlock) {
  Tally<double, kValues> misses{};
  for (i64 output = threadIdx.x; output < p.reduction.outputs; output += kBlock) {
    misses.sum[0].hi += survey_misses(b, p, output);
  }
  merge_team(misses, {int(threadIdx.x), kBlock});
  if (threadIdx.x == 0) write(b.out, misses.sum[0].hi);
}
