// Float64 tensor cores. Each of their steps is an IEEE fused multiply-add, rounded to nearest.
#pragma once

#include "cuda/grid.h"

namespace sb {

// A warp multiplies 32 *many* lines by 8 N *few* lines. A lane brings its quarter's terms of the
// many lines from 4 group and of the few lines from N group. It keeps the sums of those many lines
// with the 2 N few lines from 2 N quarter.
struct Seat {
  int group = int(threadIdx.x % kWarp / 4), quarter = int(threadIdx.x % 4);
};

// Adds eight terms: two from each quarter. The whole warp must call it.
template <int N>
SB_INLINE void multiply_add(double (&sum)[2 * N][4], const double (&many)[2][4],
                            const double (&few)[2][N]) {
#if __CUDA_ARCH__ >= 900
  SB_UNROLL
  for (int j = 0; j < N; ++j) {
    SB_UNROLL
    for (int i = 0; i < 4; i += 2) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
          "{%0,%1,%2,%3};"
          : "+d"(sum[j][i]), "+d"(sum[N + j][i]), "+d"(sum[j][i + 1]), "+d"(sum[N + j][i + 1])
          : "d"(many[0][i]), "d"(many[0][i + 1]), "d"(many[1][i]), "d"(many[1][i + 1]),
            "d"(few[0][j]), "d"(few[1][j]));
    }
  }
#elif __CUDA_ARCH__ >= 800
  SB_UNROLL
  for (int step = 0; step < 8 * N; ++step) {
    const int k = step / (4 * N), j = step / 4 % N, i = step % 4;
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(sum[j][i]), "+d"(sum[N + j][i])
                 : "d"(many[k][i]), "d"(few[k][j]));
  }
#else
  // The same sums from ordinary instructions.
  const Seat seat;
  SB_NO_UNROLL
  for (int quarter = 0; quarter < 4; ++quarter) {
    SB_UNROLL
    for (int k = 0; k < 2; ++k) {
      double entries[4];
      SB_UNROLL
      for (int i = 0; i < 4; ++i)
        entries[i] = __shfl_sync(kWholeWarp, many[k][i], 4 * seat.group + quarter);
      SB_UNROLL
      for (int r = 0; r < 2 * N; ++r) {
        const double factor =
            __shfl_sync(kWholeWarp, few[k][r % N], 4 * (2 * seat.quarter + r / N) + quarter);
        SB_UNROLL
        for (int i = 0; i < 4; ++i) sum[r][i] = add_exact_product(sum[r][i], entries[i], factor);
      }
    }
  }
#endif
}

}  // namespace sb
