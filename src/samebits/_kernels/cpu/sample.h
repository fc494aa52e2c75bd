// Drawing with replacement; jobs/sample.h has the stages. A task is p.share items of its kernel.
#pragma once

#include "cpu/random_words.h"
#include "jobs/sample.h"

namespace sb {

template <int Type>
struct WeightTile {
  const Buffers& b;
  const Sample& p;
  const Spot at;
  const int count = int(p.tile_range(at.position).size());
  const i64 stride = p.lines.stride;
  const char* const first = p.lines.weights(b, at.run) + at.position * kWeightTile * stride;

  SB_INLINE int type() const { return type_or<Type>(p.lines.type); }
  SB_INLINE u128 units(int i, int unit) const {
    return in_units(type(), load_bits(type(), first + i * stride), unit);
  }

  // Written for the compiler to vectorise, so with the low words' carries put off.
  SB_INLINE Mass mass(i64 step) const {
    u64 largest = 0, sums[3] = {};
    for (int i = 0; i < count; ++i) {
      largest = greater(largest, load_weight(type(), first + i * step));
    }
    const Mass bound = Mass::of(0, top_of(type(), largest));
    if (!bound.can_be_drawn_from()) return bound;
    const int unit = p.unit_under(bound.top);
    for (int i = 0; i < count; ++i) {
      const InUnits<i64> w(type(), load_bits(type(), first + i * step), unit);
      const u64 places = w.places & 63, is_low = (u64(w.places) >> 6) - 1;
      const u64 own = w.mantissa << places, spilt = w.mantissa >> 1 >> (63 - places);
      sums[0] += u32(own & is_low), sums[1] += (own & is_low) >> 32;
      sums[2] += (spilt & is_low) | (own & ~is_low);
    }
    return Mass::of(sums[0] + (u128(sums[1]) << 32) + (u128(sums[2]) << 64), bound.top);
  }

  void weigh() const {
    const bool contiguous = Type != kAny && stride == size_of(Type);
    p.store_mass(b, at, contiguous ? mass(size_of(Type)) : mass(stride));
  }

  void write_prefixes() const {
    const Mass *masses = p.masses(b, at.run), total = masses[p.tiles];
    const int unit = p.unit_under(total.top);
    u64* prefixes = p.prefixes(b, at.run) + at.position * kWeightTile;
    if (at.position == 0) prefixes[0] = 0;
    u128 sum = masses[at.position].under(total.top);
    for (int i = 0; i < count; ++i) {
      prefixes[i + 1] = total.can_be_drawn_from() ? u64((sum += units(i, unit)) >> 64) : 0;
    }
  }
};

template <class Visit>
SB_INLINE void for_each_tile(const Buffers& b, const Sample& p, i64 task, Visit visit) {
  const Range items = Range{0, p.tables * p.tiles}.piece(task, p.share);
  with_float_type(int(p.lines.type), [&](auto fixed) {
    for (i64 item = items.begin; item < items.end; ++item) {
      visit(WeightTile<decltype(fixed)::value>{b, p, Spot(item, p.tables, p.tiles)});
    }
  });
}

inline void weigh_tiles(const Buffers& b, const Sample& p, i64 task) {
  for_each_tile(b, p, task, [](const auto& tile) { tile.weigh(); });
}

inline void start_tiles(const Buffers& b, const Sample& p, i64 task) {
  const Range tables = Range{0, p.tables}.piece(task, p.share);
  for (i64 table = tables.begin; table < tables.end; ++table) {
    Mass *masses = p.masses(b, table), before = {};
    for (i64 i = 0; i <= p.tiles; ++i) {
      const Mass own = masses[i];
      masses[i] = before;
      before.merge(own);
    }
  }
}

inline void write_prefixes(const Buffers& b, const Sample& p, i64 task) {
  for_each_tile(b, p, task, [](const auto& tile) { tile.write_prefixes(); });
}

inline void write_guides(const Buffers& b, const Sample& p, i64 task) {
  const Range items = Range{0, p.tables * p.guide_length()}.piece(task, p.share);
  for (i64 item = items.begin; item < items.end; ++item) guide_entry(b, p, item);
}

// Two early rounds bring a large table's entries into cache.
SB_INLINE void look_up(const PrefixTable table, bool is_large, const u64* r, i64* indices,
                       int count) {
  if (is_large) {
    for (int i = 0; i < count; ++i) __builtin_prefetch(table.guide + (r[i] >> table.shift));
    for (int i = 0; i < count; ++i) {
      __builtin_prefetch(table.prefixes + table.guide[r[i] >> table.shift] + 1);
    }
  }
  for (int i = 0; i < count; ++i) indices[i] = table.draw(r[i]);
}

inline void draw_indices(const Buffers& b, const Sample& p, i64 task) {
  const Lines& lines = p.lines;
  const Stream origin = lines.source.origin(b, 0);
  const Range items = Range{0, lines.count * p.line_blocks()}.piece(task, p.share);
  WordBuffer<u64> r;
  i64 indices[2 * kChunkBlocks];
  for_each_segment(items, lines.count, p.line_blocks(), [&](Spot at, int blocks) {
    const Spot line(at.run, lines.source.rows, lines.in_row);
    write_blocks(r.word, lines.source.open(b, line.run, origin),
                 line.position * p.line_blocks() + at.position, blocks);
    const i64 table = p.tables == 1 ? 0 : at.run;
    const int count = int(lesser<i64>(2 * blocks, lines.draws - 2 * at.position));
    if (count == 0 && !p.masses(b, table)[p.tiles].can_be_drawn_from()) refuse_weights(b);
    if (p.guide_bits != 0) look_up({b, p, table}, p.tiles > 64, r.word, indices, count);
    for (int i = 0; i < count; ++i) {
      if (p.guide_bits == 0 || indices[i] < 0) {
        with_type(lines.type, [&](auto fixed) {
          indices[i] = draw_from_tiles<decltype(fixed)::value>(b, p, table, r.word[i]);
        });
      }
      lines.store(b, at.run, 2 * at.position + i, indices[i]);
    }
  });
}

}  // namespace sb
