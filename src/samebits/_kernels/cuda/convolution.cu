// Convolutions of one narrow element type (SB_ELEMENT) that read their windows in place.
#include "cuda/window_repairs.h"
#include "cuda/window_tiles.h"

using namespace sb;

#ifdef SB_VARIANT
SB_KERNEL(variant, Convolution, SB_BOUNDS) { WindowTile<SB_VARIANT>(b, p).run(); }
#else
SB_KERNEL(tiles_128_by_64, Convolution, kSmallBlock, 2) { WindowTile<128, 64, 2, 4>(b, p).run(); }
SB_KERNEL(tiles_64_by_64, Convolution, kSmallBlock, 3) { WindowTile<64, 64, 1, 4>(b, p).run(); }
SB_KERNEL(tiles_128_by_16, Convolution, kSmallBlock, 3) { WindowTile<128, 16, 1, 2>(b, p).run(); }

// For groups with very few kernels, as in a depthwise convolution. p.lanes threads take one split
// of one output. One sum rounds down and one up, so they enclose the exact one, or are exact.
SB_KERNEL(sum_directly, Convolution, kBlock) {
  constexpr int kDirectLoads = 5;
  __shared__ Term table[kBlock];
  const u32 lanes = u32(p.lanes), lane = threadIdx.x & (lanes - 1), count = u32(p.outputs.count);
  const u32 teams = kBlock / lanes, blocks = (count + teams - 1) / teams;
  const u32 split = blockIdx.x / blocks, output = blockIdx.x % blocks * teams + threadIdx.x / lanes;
  const u32 begin = split * u32(p.split_length);
  const u32 end = lesser(begin + u32(p.split_length), u32(p.terms.count));
  const Spot at = p.outputs.at(lesser(output, count - 1));
  double lower = p.splits == 1 && lane == 0 ? bias_at(b, p, at.bias) : 0, upper = lower;
  SB_NO_UNROLL
  for (u32 first = begin; first < end; first += kBlock) {
    const u32 length = lesser<u32>(end - first, kBlock);
    if (first > begin) __syncthreads();
    if (threadIdx.x < length) table[threadIdx.x] = p.term(first + threadIdx.x, end);
    __syncthreads();
    SB_NO_UNROLL
    for (u32 k = lane; k < length; k += kDirectLoads * lanes) {
      u32 x[kDirectLoads] = {}, y[kDirectLoads] = {};
      SB_UNROLL
      for (int i = 0; i < kDirectLoads; ++i) {
        const Term term = table[(k + i * lanes) % kBlock];
        if (k + i * lanes >= length) continue;
        x[i] = window_bits(b, p, at.x + term.x, at.code + term.code);
        y[i] = bits_at(b.in[kY], at.kernel + term.kernel);
      }
      SB_UNROLL
      for (int i = 0; i < kDirectLoads; ++i) {
        const double entry = widen(x[i]), weight = widen(y[i]);
        lower = __fma_rd(entry, weight, lower), upper = __fma_ru(entry, weight, upper);
      }
    }
  }
  SB_NO_UNROLL
  for (u32 distance = lanes / 2; distance > 0; distance /= 2) {
    lower = __dadd_rd(lower, __shfl_xor_sync(kWholeWarp, lower, distance));
    upper = __dadd_ru(upper, __shfl_xor_sync(kWholeWarp, upper, distance));
  }
  if (lane != 0 || output >= count) return;
  // Adding zero leaves no -0. Two sums that differ do so by half a last place of `upper` or more,
  // so four times that covers the test's own roundings.
  const Interval<double> sum = {upper + 0.0, 4 * (upper - lower)};
  if (p.splits > 1) return SplitSums(b, p, split, output).store(0, sum);
  store_or_list(b, p, output, at.out, sum);
}

// p.lanes threads add up the splits of each output.
SB_KERNEL(merge_splits, Convolution, kBlock) {
  const u32 lanes = u32(p.lanes), teams = kWarp / lanes, lane = threadIdx.x % kWarp / teams;
  const u32 output = u32(thread_index() / kWarp) * teams + threadIdx.x % teams;
  const bool exists = output < p.outputs.count;
  Interval<double> sum = {};
  const auto add = [&](const Interval<double>& part) {
    sum.radius += part.radius * (1 + 0x1p-20);  // for the roundings of the radius
    sum.add(part.middle);
  };
  SB_UNROLL_BY_8
  for (u32 split = lane; split < (exists ? u32(p.splits) : 0); split += lanes)
    add(SplitSums(b, p, split, output).load());
  SB_NO_UNROLL
  for (u32 distance = teams; distance < kWarp; distance *= 2) {
    add({__shfl_xor_sync(kWholeWarp, sum.middle, distance),
         __shfl_xor_sync(kWholeWarp, sum.radius, distance)});
  }
  if (lane != 0 || !exists) return;
  const Spot at = p.outputs.at(output);
  sum.add(bias_at(b, p, at.bias));
  store_or_list(b, p, output, at.out, sum);
}

SB_KERNEL(repair, Convolution, kBlock) {
  const i64 count = *b.scratch<i64>(p.count_at);
  if (p.repair_counter && thread_index() == 0) atomic_add(p.repair_counter, count);
  if (p.repairs_all || count > p.list_capacity) return repair_marked(b, p);
  if (count > 0) repair_listed(b, p, u32(count));
}

// Phases leave out the products with the zeros between the elements of a spread x. A warp takes
// one offset of one kernel, and if a weight there is not finite, writes the NaNs that those give.
SB_KERNEL(mark_faults, Gaps, kBlock) {
  const i64 item = thread_index() / kWarp;
  if (item >= p.weights.count) return;
  const u32 lane = threadIdx.x % kWarp;
  const Spot weight = p.weights.at(u32(item));
  bool is_faulty = false;
  SB_UNROLL_BY_8
  for (u32 k = lane; k < p.channels; k += kWarp)
    is_faulty |= !is_finite(widen(bits_at(b.in[kY], weight.kernel + k * u32(p.channel_stride))));
  if (__ballot_sync(kWholeWarp, is_faulty) == 0) return;
  SB_NO_UNROLL
  for (u32 k = lane; k < p.places.count; k += kWarp) {
    const Spot place = p.places.at(k);
    if (!p.meets_element(weight, place))
      store_result(b.out, weight.out + place.out, FloatFormat(SB_ELEMENT).nan());
  }
}
#endif
