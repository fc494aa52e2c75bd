// A whole product of one narrow element type (SB_ELEMENT) in one launch, with no workspace: float64
// sums on tensor cores, the rounding test, and whatever else the test asks for. The result and any
// addend share that type, or float32.
#include "cuda/refine.h"

using namespace sb;

// A block takes a rectangle of tiles. The shorter operand is passed over first, as it stays cached.
template <int N>
SB_INLINE Tile<N> find_tile(const Fused& p, Board<N>* boards) {
  const Reduction& r = p.reduction;
  const u32 many_blocks = u32(p.many_blocks), few_blocks = u32(p.few_blocks);
  const u32 batch = blockIdx.x / (many_blocks * few_blocks),
            block = blockIdx.x % (many_blocks * few_blocks);
  const bool few_first = few_blocks < many_blocks;
  const u32 inner = few_first ? few_blocks : many_blocks;
  i64 many = few_first ? block / inner : block % inner,
      few = few_first ? block % inner : block / inner;
  const u32 warp = threadIdx.x / kWarp, many_warps = u32(p.many_warps);
  const bool alone = p.team_warps == 1;
  if (alone) {
    many = many * many_warps + warp % many_warps;
    few = few * (blockDim.x / kWarp / many_warps) + warp / many_warps;
  }
  many *= kWarp, few *= 8 * N;
  const Offsets at = advanced(advanced({}, r.axes[0].stride, many), r.axes[1].stride, few);
  return {alone ? boards + warp : boards,
          alone ? 0 : int(warp),
          int(p.team_warps),
          int(lesser<i64>(r.axes[0].extent - many, kWarp)),
          int(lesser<i64>(r.axes[1].extent - few, 8 * N)),
          locate(r.axes + 2, r.kept_rank - 2, batch, at)};
}

// Leaves the totals and the norms. Returns the product of norms up to which a total is exact.
template <int N>
SB_INLINE double sweep_and_measure(const Buffers& b, const Fused& p, const Tile<N>& tile) {
  Measures<N> measures;
  sweep(b, p, tile, false, measures);
  measures.many.publish(tile.own().squares);
  measures.few.publish(tile.own().squares + kWarp);
  int unit = measures.unit_exponent();
  if (threadIdx.x % kWarp == 0) tile.own().unit_exponent = unit;
  tile.sync();
  for (int line = tile.warp * kWarp + threadIdx.x % kWarp; line < Board<N>::kLines;
       line += tile.warps * kWarp) {
    float squares = tile.boards[0].squares[line];
    SB_NO_UNROLL
    for (int w = 1; w < tile.warps; ++w) squares += tile.boards[w].squares[line];
    tile.boards[0].norms[line] = root(squares) * (1 + 0x1p-20);  // for up to ten more roundings
  }
  SB_NO_UNROLL
  for (int w = 0; tile.warps > 1 && w < tile.warps; ++w)
    unit = lesser(unit, tile.boards[w].unit_exponent);
  tile.sync();
  return power_of_two(unit + 52);
}

// Returns this thread's open elements.
template <int N, int Type>
SB_INLINE u32 store_totals(const Buffers& b, const Fused& p, const Tile<N>& tile,
                           double exact_size) {
  const Reduction& r = p.reduction;
  const Seat seat;
  const int count = lesser(tile.many - 4 * seat.group, 4);
  if (count <= 0) return 0;
  Offsets at = advanced(advanced(tile.at, r.axes[0].stride, 4 * seat.group), r.axes[1].stride,
                        2 * N * seat.quarter + tile.warp);
  const Offsets step = advanced({}, r.axes[1].stride, tile.warps);
  const double exact_radius = exact_size * p.error_factor;
  double factors[4];
  SB_UNROLL
  for (int i = 0; i < 4; ++i) factors[i] = tile.many_norm(4 * seat.group + i) * p.error_factor;
  u32 open = 0;
  SB_NO_UNROLL
  for (int row = tile.warp; row < lesser(tile.few - 2 * N * seat.quarter, 2 * N);
       row += tile.warps) {
    const int line = 2 * N * seat.quarter + row;

    Interval<double> sums[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const double radius = factors[i] * tile.few_norm(line);
      sums[i] = {tile.own().totals[row][i][threadIdx.x % kWarp],
                 radius <= exact_radius ? 0 : radius};
    }
    if (tile.warps > 1) {
      SB_UNROLL
      for (int i = 0; i < 4; ++i) sums[i].middle = tile.total(row, i);
    }
    open |= store_four<Type>(b, r, at, sums, count) << 4 * row;
    at = advanced(at, step, 1);
  }
  return open;
}

template <int N, int Warps>
SB_INLINE void multiply_tile(const Buffers& b, const Fused& p) {
  __shared__ Board<N> boards[Warps];
  const Tile<N> tile = find_tile(p, boards);
  if (tile.many <= 0 || tile.few <= 0) return;
  const double exact_size = sweep_and_measure(b, p, tile);
  const u32 open = p.reduction.formula.type == SB_ELEMENT
                       ? store_totals<N, SB_ELEMENT>(b, p, tile, exact_size)
                       : store_totals<N, kFloat32>(b, p, tile, exact_size);
  u32 any = open;
  if (tile.warps > 1) {
    tile.own().open[threadIdx.x % kWarp] = open;
    __syncthreads();
    SB_NO_UNROLL
    for (int w = 0; w < tile.warps; ++w) any |= tile.boards[w].open[threadIdx.x % kWarp];
  }
  if (__ballot_sync(kWholeWarp, any != 0) != 0) refine(b, p, tile, open);
}

SB_KERNEL(tiles_of_8, Fused, kBlock, 1) { multiply_tile<1, kBlock / kWarp>(b, p); }
SB_KERNEL(tiles_of_32, Fused, kSmallBlock, 2) { multiply_tile<4, kSmallBlock / kWarp>(b, p); }
