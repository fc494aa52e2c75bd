// Convolutions of one narrow element type (SB_ELEMENT) that read their windows in place.
#include "cuda/window_repairs.h"
#include "cuda/window_tiles.h"

using namespace sb;

SB_KERNEL(tiles_64_by_128, Convolution, kSmallBlock, 2) { WindowTile<64, 128, 2, 4>(b, p).run(); }
SB_KERNEL(tiles_64_by_64, Convolution, kSmallBlock, 3) { WindowTile<64, 64, 1, 4>(b, p).run(); }

SB_KERNEL(find_empty_sums, Convolution, kSmallBlock, 3) {
  if (*b.scratch<i64>(p.count_at) <= p.many_open) return;
  SB_NO_UNROLL
  for (u32 tile = blockIdx.x; tile < p.tiles; tile += gridDim.x)
    WindowTile<64, 64, 1, 4>(b, p, tile).store_empty_sums();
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
