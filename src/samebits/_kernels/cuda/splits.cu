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
      : team(r),
        tile(team.index / kFours),
        many(int(team.index % 8) * 4),
        few(int(team.index % kFours / 8)) {}

  // The number of the first.
  SB_INLINE i64 output(const Reduction& r) const {
    const TileIndex index = TileIndex::of(r, u32(tile));
    return (index.batch * r.axes[1].extent + index.few + few) * r.axes[0].extent + index.many +
           many;
  }
  // A bit for each that is open, and above those a bit for each that may be zero.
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

SB_KERNEL(merge_totals, Staged, kBlock) {
  clear_worklist(b);
  const Reduction& r = p.reduction;
  const FourElements four(r);
  Interval<double> sums[4] = {};
  _Pragma("unroll 4") for (i64 split = four.team.lane.index; split < r.splits; split += r.lanes) {
    const SplitTotals& saved = split_totals(b, p, four.tile, split);
    const auto totals =
        read<FourTotals>(reinterpret_cast<const char*>(&saved.totals[four.few][four.many]));
    const auto norms = read<FourTotals>(reinterpret_cast<const char*>(saved.norms + four.many));
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const double size = norms.of[i] * saved.norms[kWarp + four.few];
      merge(sums[i], {totals.of[i], size * p.error_factor});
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
  const Tile<4> corner =
      tile_at<4>(r, nullptr, index.batch, index.many + four.many, index.few + four.few);
  u32 open = 0, zeros = 0;
  SB_UNROLL
  for (int i = 0; i < 4; ++i) zeros |= u32(magnitude(sums[i].middle) <= sums[i].radius) << i;
  if (corner.many > 0 && corner.few > 0) {
    const double totals[4] = {sums[0].middle, sums[1].middle, sums[2].middle, sums[3].middle};
    const int count = lesser(corner.many, 4);
    open = r.formula.type == SB_ELEMENT ? store_four<SB_ELEMENT>(b, r, corner.at, sums, count)
                                        : store_four<kFloat32>(b, r, corner.at, sums, count);
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      if ((open >> i & 1) &&
          store_if_not_finite(b, r, advanced(corner.at, r.axes[0].stride, i), totals[i]))
        open ^= 1 << i;
    }
  }
  four.marks(b, r) = u8(open | zeros << 4);
  if (open == 0 || p.most_listed == 0) return;
  i64* const list = b.scratch<i64>(p.list_at);
  for (i64 place = atomic_add(list, __popc(open)); open != 0 && place < p.most_listed;
       open &= open - 1)
    list[++place] = four.output(r) + __ffs(open) - 1;
}

// The open elements, if the list holds them all.
struct OpenList {
  const i64* outputs;
  i64 count;
  bool is_whole;

  SB_INLINE OpenList(const Buffers& b, const Staged& p)
      : outputs(b.scratch<i64>(p.list_at) + 1),
        count(outputs[-1]),
        is_whole(p.most_listed > 0 && count <= p.most_listed) {}

  SB_INLINE static Tally<double, kProducts>& sum(const Buffers& b, const Staged& p, i64 item,
                                                 i64 piece) {
    return b.scratch<Tally<double, kProducts>>(
        p.reduction.partials_at)[item * p.listed_pieces + piece];
  }
};

// A block takes one piece of all the listed elements. A strided line uses little of each sector
// that it reads, and in this way the elements share them.
SB_INLINE void sum_listed(const Buffers& b, const Staged& p, const OpenList& list) {
  const Reduction& r = p.reduction;
  if (blockIdx.x >= p.listed_pieces) return;
  const Range terms = Range{0, r.length}.piece(blockIdx.x, ceil_div(r.length, p.listed_pieces));
  SB_NO_UNROLL
  for (int done = 0; done < list.count;) {
    int lanes = 1;
    while (lanes < kWarp && 2 * lanes * (list.count - done) <= kSmallBlock) lanes *= 2;
    const int item = done + threadIdx.x / lanes;
    const Lane lane = {int(threadIdx.x) & (lanes - 1), lanes};
    Tally<double, kProducts> tally{};
    if (item < list.count)
      tally = careful_share(b, r, r.locate_output(list.outputs[item]), terms, lane);
    merge_in_warp(tally, lanes);
    if (item < list.count && lane.index == 0) list.sum(b, p, item, blockIdx.x) = tally;
    done += kSmallBlock / lanes;
  }
}

// Leaves a closer sum of one split for each open element of a tile.
SB_COLD void sum_split(const Buffers& b, const Staged& p, Board<4>& board, u32 tile, u32 split,
                       u32 open, u32 zeros) {
  const Reduction& r = p.reduction;
  const int lane = threadIdx.x % kWarp;
  const SplitTotals& saved = split_totals(b, p, tile, split);
  board.norms[lane] = saved.norms[lane], board.norms[kWarp + lane] = saved.norms[kWarp + lane];
  __syncwarp();
  OpenElements<4> elements(b, p, TileIndex::of(r, tile).tile(r, &board, split), open);
  const auto keep = [&](int e, Estimate<double> sum) {
    closer_sum(b, r, tile, elements.many_line(e, lane), elements.few_line(e, lane),
               split) = {{sum}};
    return true;
  };
  u32 overrated = 0;
  elements.close_each([&](int e) {
    const double total = saved.totals[elements.few_line(e, lane)][elements.many_line(e, lane)];
    elements.kept_[e] = total, overrated |= u32(elements.is_overrated(e)) << e;
    return elements.size(e) == 0 && keep(e, {total, 0, 0});
  });
  if (elements.pays(overrated & elements.open_, 1)) {
    // Only the merged sum can be tested, so a bound stands if it is far below the first.
    elements.bound_by_magnitudes([&](int e, double hi, double lo, double error) {
      return !(error > elements.size(e) * p.error_factor * 0x1p-20) && keep(e, {hi, lo, error});
    });
  }
  if (elements.pays(elements.open_, 3))
    elements.cut(
        zeros, [&](int e, double hi, double lo, double error) { return keep(e, {hi, lo, error}); });
  elements.sum_carefully(keep);
}

// Without a list, a warp takes one split of one tile. Neighbours take the same terms, which then
// stay cached.
SB_KERNEL(sum_closely, Staged, kSmallBlock, 2) {
  __shared__ Board<4> boards[kSmallBlock / kWarp];
  const Reduction& r = p.reduction;
  if (r.skips_fast_pass) return;
  if (const OpenList list(b, p); list.is_whole) return sum_listed(b, p, list);
  const u32 warp = u32(thread_index() / kWarp), tiles = u32(p.tiles);
  const u32 tile = warp % tiles, split = warp / tiles;
  if (split >= r.splits) return;
  const Seat seat;
  const u8* marks =
      b.scratch<u8>(r.unsettled_at) + i64(tile) * kFours + 64 * seat.quarter + seat.group;
  u32 open = 0, zeros = 0;
  SB_UNROLL
  for (int row = 0; row < 8; ++row)
    open |= (marks[8 * row] & 15u) << 4 * row, zeros |= u32(marks[8 * row] >> 4) << 4 * row;
  if (__ballot_sync(kWholeWarp, open != 0) != 0)
    sum_split(b, p, boards[threadIdx.x / kWarp], tile, split, open, zeros);
}

// A team of up to a warp finishes an output, if it is open, from so many sums. The whole warp calls
// it.
SB_INLINE void merge_sums(const Buffers& b, const Reduction& r, bool open, i64 output,
                          const Tally<double, kProducts>* sums, i64 count, Lane lane) {
  Tally<double, kProducts> tally{};
  if (open && !r.skips_fast_pass) {
    _Pragma("unroll 4") for (i64 k = lane.index; k < count; k += lane.lanes) tally.merge(sums[k]);
  }
  merge_in_warp(tally, lane.lanes);
  if (open && lane.index == 0 && !store_estimate(b, r, r.locate_output(output), tally))
    defer(b, r, output, r.length);
}

SB_KERNEL(merge_closer_sums, Staged, kBlock) {
  const Reduction& r = p.reduction;
  if (const OpenList list(b, p); list.is_whole) {
    SB_NO_UNROLL
    for (i64 item = thread_index() / kWarp; item < list.count; item += thread_count() / kWarp) {
      merge_sums(b, r, true, list.outputs[item], &list.sum(b, p, item, 0), p.listed_pieces,
                 {int(threadIdx.x % kWarp), kWarp});
    }
    return;
  }
  const FourElements four(r);
  const u32 marks = four.marks(b, r);
  SB_NO_UNROLL
  for (int i = 0; i < 4; ++i) {
    const bool open = marks >> i & 1;
    if (__ballot_sync(kWholeWarp, open) == 0) continue;
    merge_sums(b, r, open, four.output(r) + i,
               &closer_sum(b, r, four.tile, four.many + i, four.few, 0), r.splits, four.team.lane);
  }
}
