// Drawing with replacement; jobs/sample.h has the stages. A warp takes a tile of weights.
#include "cuda/grid.h"
#include "jobs/sample.h"

using namespace sb;

constexpr int kShare = kWeightTile / kWarp;

template <class Move>
SB_INLINE u128 moved(u128 x, Move move) {
  return u128(move(u64(x >> 64))) << 64 | move(u64(x));
}

// Weights first, first + step, ... of the warp's tile, with zeros past its end.
SB_INLINE void load_share(const Buffers& b, const Sample& p, int type, Spot at, int first, int step,
                          u64 (&bits)[kShare]) {
  const Range tile = p.tile_range(at.position);
  const char* weights = p.lines.weights(b, at.run) + tile.begin * p.lines.stride;
  const int last = int(tile.size()) - 1;
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) {
    bits[k] = load_weight(type, weights + lesser(first + k * step, last) * p.lines.stride);
  }
  issue_loads();
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) bits[k] = first + k * step <= last ? bits[k] : 0;
}

SB_KERNEL(weigh_tiles, Sample, kBlock) {
  if (thread_index() / kWarp >= p.tables * p.tiles) return;
  const Spot at(thread_index() / kWarp, p.tables, p.tiles);
  const int type = type_or<SB_ELEMENT>(p.lines.type), lane = threadIdx.x % kWarp;
  u64 bits[kShare], largest = 0;
  load_share(b, p, type, at, lane, kWarp, bits);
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
  if (lane == 0) p.store_mass(b, at, Mass::of(sum, top));
}

// A line goes to p.tile threads: one, or a block.
SB_KERNEL(start_tiles, Sample, kBlock) {
  const i64 table = p.tile == 1 ? thread_index() : blockIdx.x;
  if (table >= p.tables) return;
  const Lane lane = {p.tile == 1 ? 0 : int(threadIdx.x), int(p.tile)};
  exclusive_scan(p.masses(b, table), 1, p.tiles + 1, lane,
                 [](Mass& sum, const Mass& other) { sum.merge(other); });
}

SB_KERNEL(write_prefixes, Sample, kBlock) {
  if (thread_index() / kWarp >= p.tables * p.tiles) return;
  const Spot at(thread_index() / kWarp, p.tables, p.tiles);
  const int type = type_or<SB_ELEMENT>(p.lines.type), lane = threadIdx.x % kWarp;
  const Mass *masses = p.masses(b, at.run), total = masses[p.tiles];
  u64 bits[kShare];
  load_share(b, p, type, at, lane * kShare, 1, bits);
  u128 sums[kShare] = {}, before = 0;
  if (total.can_be_drawn_from()) {
    u128 sum = 0;
    SB_UNROLL
    for (int k = 0; k < kShare; ++k)
      sums[k] = sum += in_units(type, bits[k], p.unit_under(total.top));
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const u128 other = moved(sum, [&](u64 x) { return __shfl_up_sync(kWholeWarp, x, distance); });
      if (lane >= distance) sum += other;
    }
    before = masses[at.position].under(total.top) + (sum - sums[kShare - 1]);
  }
  const i64 first = at.position * kWeightTile + lane * kShare;
  u64* prefixes = p.prefixes(b, at.run);
  if (first == 0) prefixes[0] = 0;
  SB_UNROLL
  for (int k = 0; k < kShare; ++k) {
    if (first + k < p.lines.length) prefixes[first + k + 1] = u64((before + sums[k]) >> 64);
  }
}

SB_KERNEL(write_guides, Sample, kBlock) {
  if (thread_index() < p.tables * p.guide_length()) guide_entry(b, p, thread_index());
}

// A thread takes p.tile Philox blocks, of two draws each.
SB_KERNEL(draw_indices, Sample, kBlock) {
  const Lines& lines = p.lines;
  const Stream origin = lines.source.origin(b, 0);
  Stream stream = lines.source.open(b, 0, origin);
  const Range items =
      Range{0, lines.count * p.line_blocks()}.piece(blockIdx.x, p.tile * blockDim.x);
  SB_NO_UNROLL
  for (i64 item = items.begin + threadIdx.x; item < items.end; item += blockDim.x) {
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
        indices[k] = draw_from_tiles<SB_ELEMENT>(b, p, table, word_of<u64>(block, k));
      }
      lines.store(b, at.run, 2 * at.position + k, indices[k]);
    }
  }
}
