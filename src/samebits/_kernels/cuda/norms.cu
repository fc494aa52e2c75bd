// Upper bounds on the norms of lines of one narrow element type (SB_ELEMENT). The integer route
// needs no more, and these are quicker than exact norms. An infinity or NaN gives itself.
#include "cuda/grid.h"
#include "cuda/patch.h"

using namespace sb;

constexpr int kLoads = 8;  // vectors in flight

// Calls add(entry) for `count` vectors that are `step` bytes apart; entry(i) gives one of its own.
template <class Add>
SB_INLINE void read_vectors(const char* from, i64 step, i64 count, Add add) {
  const bool aligned = (reinterpret_cast<u64>(from) | u64(step)) % sizeof(Vector) == 0;
  SB_NO_UNROLL
  for (; aligned && count > 0; count -= kLoads, from += kLoads * step) {
    Vector raw[kLoads];
    SB_UNROLL
    for (int k = 0; k < kLoads; ++k) raw[k] = k < count ? read<Vector>(from + k * step) : Vector{};
    issue_loads();
    SB_UNROLL
    for (int k = 0; k < kLoads; ++k) add([&](int i) { return raw[k].entry(i); });
  }
  SB_NO_UNROLL
  for (; count > 0; --count, from += step)
    add([&](int i) { return widen(u32(load_bits(SB_ELEMENT, from + i * kElementBytes))); });
}

SB_INLINE double sum_in_warp(double x, int nearest) {
  for (int distance = kWarp / 2; distance >= nearest; distance /= 2)
    x += __shfl_xor_sync(kWholeWarp, x, distance);
  return x;
}

// A warp takes a line, which is a whole number of vectors.
SB_KERNEL(norms_along, Reduction, kBlock) {
  const i64 line = thread_index() / kWarp, lane = threadIdx.x % kWarp;
  if (line >= p.outputs) return;
  const Offsets at = advanced({}, p.axes[0].stride, line);
  double squares[2] = {};
  read_vectors(b.in[kX] + at.x + lane * sizeof(Vector), kWarp * sizeof(Vector),
               (p.length / kVectorTerms - lane + kWarp - 1) / kWarp, [&](auto entry) {
                 SB_UNROLL
                 for (int i = 0; i < kVectorTerms; ++i)
                   squares[i % 2] = fused(double(entry(i)), double(entry(i)), squares[i % 2]);
               });
  const double total = sum_in_warp(squares[0] + squares[1], 1);
  if (lane == 0) write(b.out + at.out, norm_bound(total));
}

// A block takes two vectors of neighbouring lines, which number a multiple of that.
SB_KERNEL(norms_across, Reduction, kBlock) {
  constexpr int kLines = 2 * kVectorTerms, kTerms = kBlock / 2;
  __shared__ double of_warp[kBlock / kWarp][kLines];
  const int side = threadIdx.x % 2 * kVectorTerms, term = threadIdx.x / 2;
  const Offsets at = advanced({}, p.axes[0].stride, i64(blockIdx.x) * kLines);
  double squares[kVectorTerms] = {};
  read_vectors(b.in[kX] + at.x + side * kElementBytes + term * p.run.stride.x,
               kTerms * p.run.stride.x, (p.length - term + kTerms - 1) / kTerms, [&](auto entry) {
                 SB_UNROLL
                 for (int i = 0; i < kVectorTerms; ++i)
                   squares[i] = fused(double(entry(i)), double(entry(i)), squares[i]);
               });
  SB_UNROLL
  for (int i = 0; i < kVectorTerms; ++i) {
    const double total = sum_in_warp(squares[i], 2);
    if (threadIdx.x % kWarp < 2) of_warp[threadIdx.x / kWarp][side + i] = total;
  }
  __syncthreads();
  if (threadIdx.x >= kLines) return;
  double total = 0;
  for (int w = 0; w < kBlock / kWarp; ++w) total += of_warp[w][threadIdx.x];
  write(b.out + at.out + threadIdx.x * p.axes[0].stride.out, norm_bound(total));
}
