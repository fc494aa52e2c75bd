// Drawing with replacement; jobs/sample.h has the stages. A warp takes a tile of weights.
#include "cuda/grid.h"
#include "jobs/sample.h"

using namespace sb;

constexpr int kShare = kWeightTile / kWarp;

template <class Move>
SB_INLINE u128 moved(u128 x, Move move) {
  return u128(move(u64(x >> 64))) << 64 | move(u64(x));
}

// Weights first, first + step, ... of a tile, with zeros past its end.
SB_INLINE void load_share(const Buffers& b, const Sample& p, int type, i64 table, i64 index,
                          int first, int step, u64 (&bits)[kShare]) {
  const Range tile = p.tile_range(index);
  const char* weights = p.lines.weights(b, table) + tile.begin * p.lines.stride;
  const int last = int(tile.size()) - 1;
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) {
    bits[k] = load_weight(type, weights + lesser(first + k * step, last) * p.lines.stride);
  }
  issue_loads();
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) bits[k] = first + k * step <= last ? bits[k] : 0;
}

template <int Type>
SB_INLINE Mass weigh_tile(const Buffers& b, const Sample& p, Spot at) {
  const int type = type_or<Type>(p.lines.type), lane = threadIdx.x % kWarp;
  u64 bits[kShare], largest = 0;
  load_share(b, p, type, at.run, at.position, lane, kWarp, bits);
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) largest = greater(largest, bits[k]);
  int top = int(top_of(type, largest));
  SB_UNROLL
  for (int distance = 1; distance < kWarp; distance *= 2) {
    top = greater(top, __shfl_xor_sync(kWholeWarp, top, distance));
  }
  u128 sum = 0;
  if (Mass::of(0, top).can_be_drawn_from()) {
    SB_UNROLL
    for (int k = 0; k < kShare; ++k) sum += in_units(type, bits[k], p.unit_under(top));
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      sum += moved(sum, [&](u64 x) { return __shfl_xor_sync(kWholeWarp, x, distance); });
    }
  }
  return Mass::of(sum, top);
}

// This is the one kernel that reads every weight for a few draws, so each float type has its loop.
SB_KERNEL(weigh_tiles, Sample, kBlock) {
  if (thread_index() / kWarp >= p.tables * p.tiles) return;
  const Spot at(thread_index() / kWarp, p.tables, p.tiles);
  Mass mass;
  with_float_type(int(p.lines.type),
                  [&](auto type) { mass = weigh_tile<decltype(type)::value>(b, p, at); });
  if (threadIdx.x % kWarp == 0) p.store_mass(b, at, mass);
}

// A line goes to p.lanes threads: one, or a block.
SB_KERNEL(start_tiles, Sample, kBlock) {
  const i64 table = p.lanes == 1 ? thread_index() : blockIdx.x;
  if (table >= p.tables) return;
  const Lane lane = {p.lanes == 1 ? 0 : int(threadIdx.x), int(p.lanes)};
  exclusive_scan(p.masses(b, table), 1, p.tiles + 1, lane,
                 [](Mass& sum, const Mass& other) { sum.merge(other); });
}

// The prefixes before and after each of a lane's weights, which are consecutive. Needs a total that
// can be drawn from.
SB_INLINE void scan_tile(const Buffers& b, const Sample& p, i64 table, i64 tile, i64 top,
                         u128 (&prefixes)[kShare + 1]) {
  const int type = int(p.lines.type), lane = threadIdx.x % kWarp;
  u64 bits[kShare];
  load_share(b, p, type, table, tile, lane * kShare, 1, bits);
  u128 sum = prefixes[0] = 0;
  SB_UNROLL
  for (int k = 0; k < kShare; ++k)
    prefixes[k + 1] = sum += in_units(type, bits[k], p.unit_under(top));
  SB_UNROLL
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const u128 other = moved(sum, [&](u64 x) { return __shfl_up_sync(kWholeWarp, x, distance); });
    if (lane >= distance) sum += other;
  }
  const u128 before = p.masses(b, table)[tile].under(top) + (sum - prefixes[kShare]);
  SB_UNROLL
  for (int k = 0; k <= kShare; ++k) prefixes[k] += before;
}

SB_KERNEL(write_prefixes, Sample, kBlock) {
  if (thread_index() / kWarp >= p.tables * p.tiles) return;
  const Spot at(thread_index() / kWarp, p.tables, p.tiles);
  const Mass total = p.masses(b, at.run)[p.tiles];
  u128 sums[kShare + 1] = {};
  if (total.can_be_drawn_from()) scan_tile(b, p, at.run, at.position, total.top, sums);
  const i64 first = at.position * kWeightTile + threadIdx.x % kWarp * kShare;
  u64* prefixes = p.prefixes(b, at.run);
  if (first == 0) prefixes[0] = 0;
  SB_UNROLL
  for (int k = 1; k <= kShare; ++k) {
    if (first + k <= p.lines.length) prefixes[first + k] = u64(sums[k] >> 64);
  }
}

// For a few draws from long lines: a warp takes a draw, and walks through its tile in one go.
SB_KERNEL(draw_by_warps, Sample, kBlock) {
  const Lines& lines = p.lines;
  if (thread_index() / kWarp >= lines.count * lines.draws) return;
  const Spot at(thread_index() / kWarp, lines.count, lines.draws);
  const Spot line(at.run, lines.source.rows, lines.in_row);
  const Stream stream = lines.source.open(b, line.run, lines.source.origin(b, 0));
  const u64 r = word_at<u64>(stream, 2 * line.position * p.line_blocks() + at.position, 0);
  const i64 table = p.tables == 1 ? 0 : at.run;
  const int lane = threadIdx.x % kWarp;
  const Mass total = p.masses(b, table)[p.tiles];
  i64 index = -1;
  if (total.can_be_drawn_from()) {
    const TileSearch search(p, p.masses(b, table), total, r);
    u128 sums[kShare + 1];
    scan_tile(b, p, table, search.tile, total.top, sums);
    SB_UNROLL
    for (int k = 0; k < kShare; ++k) {
      if (search.settles(p, sums[k], sums[k + 1]))
        index = search.tile * kWeightTile + lane * kShare + k;
    }
  }
  if (__ballot_sync(kWholeWarp, index >= 0) == 0 && lane == 0) {
    lines.store(b, at.run, at.position, draw_from_tiles<kAny>(b, p, table, r));
  }
  if (index >= 0) lines.store(b, at.run, at.position, index);
}

SB_KERNEL(write_guides, Sample, kBlock) {
  if (thread_index() < p.tables * p.guide_length()) guide_entry(b, p, thread_index());
}

// A thread takes p.share Philox blocks, of two draws each.
SB_KERNEL(draw_indices, Sample, kBlock) {
  const Lines& lines = p.lines;
  const Stream origin = lines.source.origin(b, 0);
  Stream stream = lines.source.open(b, 0, origin);
  const Range items = Range{0, lines.count * p.line_blocks()}.piece(blockIdx.x, p.share * kBlock);
  SB_NO_UNROLL
  for (i64 item = items.begin + threadIdx.x; item < items.end; item += kBlock) {
    const Spot at(item, lines.count, p.line_blocks());
    const Spot line(at.run, lines.source.rows, lines.in_row);
    if (lines.source.rows > 1) stream = lines.source.open(b, line.run, origin);
    const Block<u32> block = stream.block(line.position * p.line_blocks() + at.position);
    const i64 table = p.tables == 1 ? 0 : at.run;
    if (lines.draws == 0 && !p.masses(b, table)[p.tiles].can_be_drawn_from()) refuse_weights(b);
    i64 indices[2] = {-1, -1};
    if (p.guide_bits != 0) {
      const PrefixTable prefixes(b, p, table);
      SB_UNROLL
      for (int k = 0; k < 2; ++k) indices[k] = prefixes.draw(word_of<u64>(block, k));
    }
    SB_UNROLL
    for (int k = 0; k < 2; ++k) {
      if (2 * at.position + k >= lines.draws) break;
      if (indices[k] < 0) {
        indices[k] = draw_from_tiles<kAny>(b, p, table, word_of<u64>(block, k));
      }
      lines.store(b, at.run, 2 * at.position + k, indices[k]);
    }
  }
}
