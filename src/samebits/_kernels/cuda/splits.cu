// Finishes a product of one narrow element type (SB_ELEMENT) whose depth staged.cu has split. The
// totals are merged and tested. What that leaves open is summed more closely, split by split, and
// merged again. The exact route takes the rest.
#include "cuda/open_elements.h"
#include "cuda/split_tile.h"
#include "cuda/worklist.h"

using namespace sb;

constexpr int kFours = kWarp * kWarp / 4;  // in a tile

// Four elements that are neighbours along the many. A team takes them, and its lanes take turns
// along the splits. The grid has no spare teams.
struct FourElements {
  Team team;
  i64 tile;
  int many, few;  // their lines within it

  SB_INLINE explicit FourElements(const Reduction& r)
      : team(r), tile(team.index / kFours), many(int(team.index % 8) * 4), few(int(team.index % kFours / 8)) {}

  // A bit for each that is open.
  SB_INLINE u8& marks(const Buffers& b, const Reduction& r) const {
    return b.scratch<u8>(r.unsettled_at)[team.index];
  }
};

// The closer sum of one split of the element at these lines of a tile.
SB_INLINE Tally<double, kProducts>& closer_sum(const Buffers& b, const Reduction& r, i64 tile,
                                               int many, int few, i64 split) {
  return partial<kProducts>(b, r, (tile * kWarp + few) * kWarp + many, split);
}

SB_INLINE void merge(Interval<double>& sum, const Interval<double>& other) {
  sum.radius += other.radius;
  sum.add(other.middle);
}

SB_KERNEL(merge_totals, Fused, kBlock) {
  clear_worklist(b);
  const Reduction& r = p.reduction;
  const FourElements four(r);
  Interval<double> sums[4] = {};
  _Pragma("unroll 4") for (i64 split = four.team.lane.index; split < r.splits; split += r.lanes) {
    const SplitTotals& saved = split_totals(b, r, four.tile, split);
    const auto totals = read<FourTotals>(reinterpret_cast<const char*>(&saved.totals[four.few][four.many]));
    const auto norms = read<FourTotals>(reinterpret_cast<const char*>(saved.norms + four.many));
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const double size = norms.of[i] * saved.norms[kWarp + four.few];
      merge(sums[i], {totals.of[i], size <= saved.exact_size ? 0 : size * p.error_factor});
    }
  }
  for (int distance = four.team.lane.lanes / 2; distance > 0; distance /= 2) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      merge(sums[i], {__shfl_xor_sync(kWholeWarp, sums[i].middle, distance),
                      __shfl_xor_sync(kWholeWarp, sums[i].radius, distance)});
    }
  }
  if (four.team.lane.index != 0) return;
  const TileIndex index = TileIndex::of(r, u32(four.tile));
  const Tile<4> corner = tile_at<4>(r, nullptr, index.batch, index.many + four.many, index.few + four.few);
  u32 open = 0;
  if (corner.many > 0 && corner.few > 0) {
    const double totals[4] = {sums[0].middle, sums[1].middle, sums[2].middle, sums[3].middle};
    const int count = lesser(corner.many, 4);
    open = r.formula.type == SB_ELEMENT ? store_four<SB_ELEMENT>(b, r, corner.at, sums, count)
                                        : store_four<kFloat32>(b, r, corner.at, sums, count);
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      if ((open >> i & 1) && store_if_not_finite(b, r, advanced(corner.at, r.axes[0].stride, i), totals[i]))
        open ^= 1 << i;
    }
  }
  four.marks(b, r) = u8(open);
}

// Leaves a closer sum of one split for each open element of a tile.
SB_COLD void sum_split(const Buffers& b, const Fused& p, Board<4>& board, u32 tile, u32 split, u32 open) {
  const Reduction& r = p.reduction;
  const int lane = threadIdx.x % kWarp;
  const SplitTotals& saved = split_totals(b, r, tile, split);
  board.norms[lane] = saved.norms[lane], board.norms[kWarp + lane] = saved.norms[kWarp + lane];
  __syncwarp();
  OpenElements<4> elements(b, p, TileIndex::of(r, tile).tile(r, &board, split), open);
  const auto keep = [&](int e, Estimate<double> sum) {
    closer_sum(b, r, tile, elements.many_line(e, lane), elements.few_line(e, lane), split) = {{sum}};
    return true;
  };
  u32 overrated = 0;
  elements.close_each([&](int e) {
    const double total = saved.totals[elements.few_line(e, lane)][elements.many_line(e, lane)];
    elements.kept_[e] = total, overrated |= u32(elements.is_overrated(e)) << e;
    return elements.size(e) <= saved.exact_size && keep(e, {total, 0, 0});
  });
  if (elements.pays(overrated & elements.open_, 1)) {
    // Only the merged sum can be tested, so a bound stands if it is far below the first.
    elements.bound_by_magnitudes([&](int e, double hi, double lo, double error) {
      return !(error > elements.size(e) * p.error_factor * 0x1p-20) && keep(e, {hi, lo, error});
    });
  }
  if (elements.pays(elements.open_, 3))
    elements.cut([&](int e, double hi, double lo, double error) { return keep(e, {hi, lo, error}); });
  elements.sum_carefully(keep);
}

// A warp takes one split of one tile. Neighbours take the same terms, which then stay cached.
SB_KERNEL(sum_closely, Fused, kSmallBlock, 3) {
  __shared__ Board<4> boards[kSmallBlock / kWarp];
  const Reduction& r = p.reduction;
  const u32 warp = u32(thread_index() / kWarp), tiles = u32(p.tiles);
  const u32 tile = warp % tiles, split = warp / tiles;
  if (split >= r.splits || r.skips_fast_pass) return;
  const Seat seat;
  const u8* marks = b.scratch<u8>(r.unsettled_at) + i64(tile) * kFours + 64 * seat.quarter + seat.group;
  u32 open = 0;
  SB_UNROLL
  for (int row = 0; row < 8; ++row) open |= u32(marks[8 * row]) << 4 * row;
  if (__ballot_sync(kWholeWarp, open != 0) != 0)
    sum_split(b, p, boards[threadIdx.x / kWarp], tile, split, open);
}

SB_KERNEL(merge_closer_sums, Fused, kBlock) {
  const Reduction& r = p.reduction;
  const FourElements four(r);
  const u32 marks = four.marks(b, r);
  if (__ballot_sync(kWholeWarp, marks != 0) == 0) return;
  const TileIndex index = TileIndex::of(r, u32(four.tile));
  const i64 first = (index.batch * r.axes[1].extent + index.few + four.few) * r.axes[0].extent + index.many + four.many;
  SB_NO_UNROLL
  for (int i = 0; i < 4; ++i) {
    const bool open = marks >> i & 1;
    Tally<double, kProducts> tally{};
    if (open && !r.skips_fast_pass) {
      for (i64 split = four.team.lane.index; split < r.splits; split += r.lanes)
        tally.merge(closer_sum(b, r, four.tile, four.many + i, four.few, split));
    }
    merge_in_warp(tally, four.team.lane.lanes);
    if (open && four.team.lane.index == 0 && !store_estimate(b, r, r.locate_output(first + i), tally))
      defer(b, r, first + i, r.length);
  }
}
