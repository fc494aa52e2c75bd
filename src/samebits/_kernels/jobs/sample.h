// Drawing with replacement, in up to three stages; arith/random/weights.h has the bound.
//
// 1. For many draws: a table of the high word of every prefix, entered through a guide that the
//    leading bits of r index (Chen and Asau, 1974).
// 2. The 128-bit sums before each tile of weights, and a walk through one tile.
// 3. The exact route, through the whole line.
// A search only proposes an index. The bound then proves it, or passes the draw on.
#pragma once

#include "jobs/lines.h"

namespace sb {

constexpr int kWeightTile = 256;

// _plans.work.draw describes each field.
struct Sample {
  Lines lines;
  i64 tables, tiles, guide_bits, force_exact, masses_at, prefixes_at, guides_at, share;
  i64 lanes;  // GPU: the threads that scan a line's tiles

  // Even with no draws, the weights are checked.
  SB_INLINE i64 line_blocks() const { return greater<i64>((lines.draws + 1) / 2, 1); }
  SB_INLINE i64 guide_length() const { return (i64(1) << guide_bits) + 1; }
  SB_INLINE Range tile_range(i64 index) const {
    return Range{0, lines.length}.piece(index, kWeightTile);
  }
  SB_INLINE int unit_under(i64 top) const {
    return int(top) - Mass::kBias - room_for(lines.length);
  }

  // Each begins with the empty sum and ends with the total.
  SB_INLINE Mass* masses(const Buffers& b, i64 table) const {
    return b.scratch<Mass>(masses_at) + table * (tiles + 1);
  }
  SB_INLINE u64* prefixes(const Buffers& b, i64 table) const {
    return b.scratch<u64>(prefixes_at) + table * (lines.length + 1);
  }
  SB_INLINE u32* guide(const Buffers& b, i64 table) const {
    return b.scratch<u32>(guides_at) + table * guide_length();
  }

  // Leaves the tiles' masses ready for an exclusive scan, which a single tile does not need.
  SB_INLINE void store_mass(const Buffers& b, Spot tile_at, const Mass& mass) const {
    Mass* line = masses(b, tile_at.run);
    line[tiles == 1 ? 1 : tile_at.position] = mass;
    if (tile_at.position == 0) line[tiles == 1 ? 0 : tiles] = {};
  }
};

// The least i in [first, last] whose prefix exceeds the target, or else `last`.
SB_INLINE u32 search_prefixes(const u64* prefixes, u32 first, u32 last, u64 target) {
  while (first < last) {
    const u32 middle = first + (last - first) / 2;
    const bool exceeds = prefixes[middle + 1] > target;
    first = exceeds ? first : middle + 1;
    last = exceeds ? middle : last;
  }
  return first;
}

SB_INLINE void guide_entry(const Buffers& b, const Sample& p, i64 item) {
  const Spot at(item, p.tables, p.guide_length());
  const u64* prefixes = p.prefixes(b, at.run);
  const u64 target = u64(u128(prefixes[p.lines.length]) * u64(at.position) >> p.guide_bits);
  p.guide(b, at.run)[at.position] = search_prefixes(prefixes, 0, u32(p.lines.length - 1), target);
}

// Stage 2 as far as the tile. Needs a total that can be drawn from.
struct TileSearch {
  u128 target;
  i64 tile;

  SB_INLINE TileSearch(const Sample& p, const Mass* masses, const Mass& total, u64 r)
      : target(target_of(total.under(total.top), r)), tile(0) {
    for (i64 end = p.tiles; end - tile > 1;) {
      const i64 middle = (tile + end) / 2;
      (masses[middle].under(total.top) <= target ? tile : end) = middle;
    }
  }

  SB_INLINE bool settles(const Sample& p, u128 before, u128 after) const {
    return !p.force_exact && surely_between<u128>(before, target, after, 2 * p.lines.length);
  }
};

// Stages 2 and 3.
template <int Type>
SB_COLD i64 draw_from_tiles(const Buffers& b, const Sample& p, i64 table, u64 r) {
  const Mass *masses = p.masses(b, table), total = masses[p.tiles];
  if (!total.can_be_drawn_from()) return refuse_weights(b);
  const int type = type_or<Type>(p.lines.type), unit = p.unit_under(total.top);
  const char* weights = p.lines.weights(b, table);
  const TileSearch search(p, masses, total, r);
  const Range tile = p.tile_range(search.tile);
  u128 before, after = masses[search.tile].under(total.top);
  i64 i = tile.begin;
  do {
    before = after;
    after += in_units(type, load_bits(type, weights + i * p.lines.stride), unit);
  } while (after <= search.target && ++i < tile.end);
  if (search.settles(p, before, after)) return i;
  return draw_exactly(type, weights, p.lines.stride, p.lines.length, r);
}

// Stage 1. The high words are less than 2 too small, since 2 L < 2^64.
struct PrefixTable {
  const u64* prefixes;
  const u32* guide;
  u64 total;
  int shift;

  SB_INLINE PrefixTable(const Buffers& b, const Sample& p, i64 table)
      : prefixes(p.prefixes(b, table)),
        guide(p.guide(b, table)),
        total(prefixes[p.lines.length]),
        shift(64 - int(p.guide_bits)) {}

  // The index, or -1 to pass the draw on.
  SB_INLINE i64 draw(u64 r) const {
    const u64 target = target_of(total, r);
    const u32 i = search_prefixes(prefixes, guide[r >> shift], guide[(r >> shift) + 1], target);
    return surely_between<u64>(prefixes[i], target, prefixes[i + 1], 2) ? i64(i) : -1;
  }
};

}  // namespace sb
