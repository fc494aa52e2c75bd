// The first pass of convolutions with few kernels in a group, which many models never compile.
// convolution.cu merges and repairs their sums.
#include "cuda/window_tiles.h"

using namespace sb;

SB_KERNEL(tiles_128_by_16, Convolution, kSmallBlock, 3) { WindowTile<128, 16, 1, 2>(b, p).run(); }

// For groups with very few kernels, as in a depthwise convolution. p.lanes threads take one split
// of `Images` outputs that differ only in their image.
template <int Images, int Loads>
SB_INLINE void sum_directly(const Buffers& b, const Convolution& p) {
  __shared__ Term table[kBlock];
  const u32 lanes = Images > 1 ? 1 : u32(p.lanes), lane = threadIdx.x & (lanes - 1);
  const u32 count = u32(p.repeat.extent), teams = kBlock / lanes,
            blocks = (count + teams - 1) / teams;
  const u32 split = blockIdx.x / blocks, first = blockIdx.x % blocks * teams + threadIdx.x / lanes;
  const u32 begin = split * u32(p.split_length);
  const u32 end = lesser(begin + u32(p.split_length), u32(p.terms.count));
  const Spot at = p.outputs.at(lesser(first, count - 1));
  const double bias = p.splits == 1 && lane == 0 ? bias_at(b, p, at.bias) : 0;
  Enclosure sums[Images];
  const char* images[Images];  // those past the end repeat the first
  SB_UNROLL
  for (int j = 0; j < Images; ++j) {
    sums[j] = {bias, bias};
    images[j] = element(
        b.in[kX], at.x + (first + j * count < u32(p.outputs.count) ? j * u32(p.repeat.x) : 0));
  }
  SB_NO_UNROLL
  for (u32 start = begin; start < end; start += kBlock) {
    const u32 length = lesser<u32>(end - start, kBlock);
    if (start > begin) __syncthreads();
    if (threadIdx.x < length) table[threadIdx.x] = p.term(start + threadIdx.x, end);
    __syncthreads();
    SB_NO_UNROLL
    for (u32 k = lane; k < length; k += Loads * lanes) {
      u32 x[Loads][Images], y[Loads];
      SB_UNROLL
      for (int i = 0; i < Loads; ++i) {
        const Term term = table[(k + i * lanes) % kBlock];
        const bool exists = k + i * lanes < length;
        const bool is_inside = exists && p.is_inside(at.code + term.code);
        y[i] = exists ? bits_at(b.in[kY], at.kernel + term.kernel) : 0;
        SB_UNROLL
        for (int j = 0; j < Images; ++j) x[i][j] = is_inside ? bits_at(images[j], term.x) : 0;
      }
      SB_UNROLL
      for (int e = 0; e < Loads * Images; ++e)
        sums[e % Images].add_product(widen(x[e / Images][e % Images]), widen(y[e / Images]));
    }
  }
  SB_NO_UNROLL
  for (u32 distance = lanes / 2; distance > 0; distance /= 2) {
    sums[0].merge({__shfl_xor_sync(kWholeWarp, sums[0].lower, distance),
                   __shfl_xor_sync(kWholeWarp, sums[0].upper, distance)});
  }
  if (lane != 0 || first >= count) return;
  SB_UNROLL
  for (int j = 0; j < Images; ++j) {
    const u32 output = first + j * count;
    if (output >= u32(p.outputs.count)) return;
    if (p.splits > 1) {
      SplitSums(b, p, split, output).store(0, interval_of(sums[j]));
    } else {
      store_or_list(b, p, output, at.out + j * u32(p.repeat.out), interval_of(sums[j]));
    }
  }
}

SB_KERNEL(directly_by_1, Convolution, kBlock) { sum_directly<1, 4>(b, p); }
SB_KERNEL(directly_by_4, Convolution, kBlock) { sum_directly<4, 3>(b, p); }
