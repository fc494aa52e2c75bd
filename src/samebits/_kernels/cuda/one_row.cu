// A product of one narrow element type (SB_ELEMENT) with a single row, in one launch. A block takes
// four of the many lines. It needs what streamed.cu does, and no tensor cores.
#include "cuda/grid.h"
#include "cuda/one_element.h"

namespace sb {

struct OneRow : Reduction {
  double error_factor;  // a total's error over the sum of its terms' magnitudes
};

}  // namespace sb

using namespace sb;

// Plain sums of exact products, and upper bounds on the sums of their magnitudes.
struct FourSums {
  double sum[4];
  float size[4];
};

SB_INLINE FourSums sum_share(const BlockOperands& in, int count, int length) {
  FourSums sums = {};
  const char* lines[4];  // past the end, the last
  SB_UNROLL
  for (int i = 0; i < 4; ++i) lines[i] = in.many.first + lesser(i, count - 1) * in.many.line_step;
  SB_NO_UNROLL
  for (u32 at = threadIdx.x * sizeof(Vector); at < length * kElementBytes;
       at += blockDim.x * sizeof(Vector)) {
    Vector many[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) many[i] = stream_vector(lines[i] + at);
    const Vector row = read<Vector>(in.few.first + at);
    issue_loads();
    SB_UNROLL
    for (int k = 0; k < kVectorTerms; ++k) {
      const float y = row.entry(k);
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float x = many[i].entry(k);
        sums.sum[i] = fused(double(x), double(y), sums.sum[i]);
        sums.size[i] = add_upward(sums.size[i], magnitude(x), magnitude(y));
      }
    }
  }
  return sums;
}

// Returns the open elements, in the first thread.
SB_INLINE u32 store_sums(const Buffers& b, const OneRow& p, const Offsets& at, int count,
                         FourSums sums) {
  __shared__ FourSums of_warp[kBlock / kWarp];
  SB_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums.sum[i] += __shfl_xor_sync(kWholeWarp, sums.sum[i], distance);
      sums.size[i] += __shfl_xor_sync(kWholeWarp, sums.size[i], distance);
    }
  }
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = sums;
  __syncthreads();
  if (threadIdx.x != 0) return 0;
  SB_NO_UNROLL
  for (u32 w = 1; w < blockDim.x / kWarp; ++w) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      sums.sum[i] += of_warp[w].sum[i], sums.size[i] += of_warp[w].size[i];
  }
  Interval<double> totals[4];
  SB_UNROLL
  for (int i = 0; i < 4; ++i) {
    // Merging rounds a size up to twelve times.
    totals[i] = {sums.sum[i], sums.size[i] * (p.error_factor * (1 + 0x1p-20))};
  }
  return p.formula.type == SB_ELEMENT ? store_four<SB_ELEMENT>(b, p, at, totals, count)
                                      : store_four<kFloat32>(b, p, at, totals, count);
}

// The whole block sums each open element with two-sum, whose high part is a plain sum.
SB_COLD void repair(const Buffers& b, const Reduction& p, const Offsets& first, u32 open) {
  const Lane lane = {int(threadIdx.x), int(blockDim.x)};
  SB_NO_UNROLL
  for (; open != 0; open &= open - 1) {
    const Offsets at = advanced(first, p.axes[0].stride, __ffs(open) - 1);
    Tally<double, kProducts> tally = careful_share(b, p, at, {0, p.length}, lane);
    merge_team(tally, lane);
    if (threadIdx.x == 0 && !store_if_not_finite(b, p, at, tally.sum[0].hi))
      store_estimate(b, p, at, tally) ? void(count_repair(p)) : store_exact_sum(b, p, at);
    __syncthreads();
  }
}

SB_KERNEL(one_row, OneRow, kBlock, 4) {
  __shared__ Offsets at;  // so that it takes no registers in the loop
  __shared__ u32 open;
  const u32 fours = u32((p.axes[0].extent + 3) / 4);
  const i64 first = i64(blockIdx.x % fours) * 4;
  const int count = int(lesser<i64>(p.axes[0].extent - first, 4));
  Offsets own = advanced({}, p.axes[0].stride, first);
  if (blockIdx.x >= fours) own = locate(p.axes + 2, p.kept_rank - 2, blockIdx.x / fours, own);
  if (threadIdx.x == 0) at = own;
  const BlockOperands in(b, p, own, 0);
  u32 left = (1u << count) - 1;
  if (are_aligned(in)) left = store_sums(b, p, at, count, sum_share(in, count, int(p.length)));
  if (threadIdx.x == 0) open = left;
  __syncthreads();
  if (open != 0) repair(b, p, at, open);
}
