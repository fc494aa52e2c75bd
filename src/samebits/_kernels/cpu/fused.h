// A dense product in one kernel. Each task packs its own lines, adds their products plainly where
// float64 holds them, and tests each sum while it is in the cache. docs/matmul.md has the bounds.
#pragma once

#include "cpu/refine.h"

namespace sb {

constexpr int kTilePanels = kLanes == 2 ? 6 : 3;  // with kLanes rows, that fills the registers

// The sums of one panel of rows and Panels of columns, square by square. A chunk is summed from
// zero and then added to those `before`, if any, which keeps the chains of roundings short.
template <int Panels>
SB_COLD void multiply_tile(const Reals* rows, const Reals* columns, Span span, const Reals* before,
                           Reals* after, Trail trail) {
  Reals sums[Panels * kLanes];
  SB_UNROLL
  for (int v = 0; v < Panels; ++v) {
    SB_UNROLL
    for (int r = 0; r < kLanes; ++r) {
      sums[v * kLanes + r] = Reals{};
      if (before) __builtin_prefetch(before + v * kLanes + r, 0, 2);
    }
  }
  const double* entries = reinterpret_cast<const double*>(rows);
  _Pragma("GCC unroll 2") for (i64 k = span.begin; k < span.end; ++k) {
    __builtin_prefetch(trail.first + k * trail.step, 0, 2);
    SB_UNROLL
    for (int r = 0; r < kLanes; ++r) {
      const Reals entry = splat<Reals>(entries[k * kLanes + r]);
      SB_UNROLL
      for (int v = 0; v < Panels; ++v) {
        Reals& sum = sums[v * kLanes + r];
        sum = add_exact_product(sum, entry, columns[v * kPitch + k]);
      }
    }
  }
  SB_UNROLL
  for (int v = 0; v < Panels; ++v) {
    SB_UNROLL
    for (int i = v * kLanes; i < (v + 1) * kLanes; ++i)
      after[i] = before ? before[i] + sums[i] : sums[i];
  }
}

template <int Most = kTilePanels>
SB_INLINE void multiply_panels(int panels, const Reals* rows, const Reals* columns, Span span,
                               const Reals* before, Reals* after, Trail trail) {
  if (panels == Most) return multiply_tile<Most>(rows, columns, span, before, after, trail);
  if constexpr (Most > 1)
    multiply_panels<Most - 1>(panels, rows, columns, span, before, after, trail);
}

// Rounds to a narrow type. The bits of the result are at the low end of each lane.
template <int Type>
SB_INLINE auto narrow_bits(Reals x) {
  using Bits = u32 __attribute__((vector_size(4 * kLanes)));
  const Reals on_grid = Type == kFloat32 ? x : NarrowGrid(Type).nearest(x);
  const Bits single = Bits(__builtin_convertvector(on_grid, Floats));
  if constexpr (Type == kFloat32) return single;
  if constexpr (Type == kBfloat16) return single >> 16;
  const Bits body = Bits(Floats(single & 0x7fffffff) * 0x1p-112f) >> 13;  // as encode does
  return lesser(body, Bits{} + 0x7c00) | (single >> 16 & 0x8000);
}

// The lanes in which the ends of an interval round apart, or its upper end is NaN.
template <class Bits>
SB_INLINE u32 unsettled_lanes(Bits lower, Bits upper, Reals end) {
#if defined(__AVX512F__)
  return _mm256_cmpneq_epi32_mask(__m256i(lower), __m256i(upper)) |
         _mm512_cmp_pd_mask(end, end, _CMP_UNORD_Q);
#else
  return lanes_of(__builtin_convertvector(lower != upper, Mask) | (end != end));
#endif
}

class FusedProduct {
 public:
  FusedProduct(const Block& block, bool sums_plainly)
      : block_(block),
        p_(block.p),
        panels_(panels_of(block.columns)),
        is_narrow_(block.is_narrow()),
        sums_plainly_(sums_plainly),
        is_deep_(p_.length > kMostShallow),
        roundings_(is_deep_ ? kChain + kChunk / kChain + 2
                            : block.terms_from(0) + ceil_div(p_.length, kChunk)) {}

  // Returns the number of squares that it leaves open: all of them, unless it sums plainly.
  int run() {
    for (i64 first = 0; first < p_.length; first += kChunk) {
      const int terms = block_.terms_from(first);
      pack(block_.column_panels, block_.y, 0, block_.columns, first, terms);
      bool finite = true;
      for (int v = 0; v < panels_; ++v) {
        spans_[v] = measure(block_.column_panels + v * kPitch, block_.column_facts[v], first);
        finite &= block_.column_facts[v].is_finite();
      }
      const int group = block_.x.term_step == size_of(block_.x.type) ? kLanes : kGroupRows;
      next_columns_ = Trails(block_.y, 0, is_last(first) ? 0 : block_.columns, first + kChunk);
      for (int row = 0; row < block_.rows; row += group) {
        const int rows = lesser(block_.rows - row, group);
        const bool has_trails = sums_plainly_ && panels_ >= kLanes * kTilePanels;
        pack(block_.row_panels, block_.x, row, rows, first, terms, !has_trails);
        next_rows_ = row + group < block_.rows ? Trails(block_.x, row + group, group, first)
                                               : Trails(block_.x, 0, group, first + kChunk);
        for (int i = 0; i < panels_of(rows); ++i)
          take_rows(block_.row_panels + i * kPitch, row / kLanes + i, first, finite);
      }
    }
    return open_;
  }

 private:
  static constexpr int kChain = 64;

  SB_INLINE bool is_last(i64 first) const { return first + kChunk >= p_.length; }

  SB_INLINE Span measure(const Reals* panel, LineFacts& facts, i64 first) const {
    const Span span = Span::of(panel, block_.terms_from(first));
    if (first == 0) facts = LineFacts::of_no_terms();
    is_narrow_ ? facts.measure<false>(panel, span) : facts.measure<true>(panel, span);
    if (is_last(first)) facts.conclude(p_.length, !is_narrow_);
    return span;
  }

  void take_rows(const Reals* panel, int row, i64 first, bool finite_columns) {
    const Span row_span = measure(panel, block_.row_facts[row], first);
    const bool finite = finite_columns && block_.row_facts[row].is_finite();
    Reals totals[kMostColumns];
    for (int v = 0; sums_plainly_ && v < panels_; v += kTilePanels) {
      const int count = lesser(panels_ - v, kTilePanels);
      Span span = spans_[v];
      for (int i = 1; i < count; ++i) span = span | spans_[v + i];
      // Zeros add nothing, unless they meet an infinity or a NaN.
      span = finite ? span & row_span : Span{0, block_.terms_from(first)};
      const Reals* columns = block_.column_panels + v * kPitch;
      Reals* kept = block_.sums + ((row * panels_ + v) * kLanes << is_deep_);
      const Trail trail = next_rows_.are_left() ? next_rows_.take()
                          : next_columns_.are_left()
                              ? next_columns_.take()
                              : Trail{reinterpret_cast<const char*>(panel), 0};
      if (is_deep_) {
        multiply_deeply(count, panel, columns, span, first, kept, totals + v * kLanes, trail);
      } else {
        multiply_panels(count, panel, columns, span, first == 0 ? nullptr : kept,
                        is_last(first) ? totals + v * kLanes : kept, trail);
      }
    }
    if (is_last(first)) finish_rows(row, totals);
  }

  // Deep sums are small beside their norms, so they need shorter chains. Chunks are added by
  // two-sum, whose errors, for up to 2^21 of them, lose less than one more rounding would.
  SB_COLD void multiply_deeply(int panels, const Reals* rows, const Reals* columns, Span span,
                               i64 first, Reals* kept, Reals* totals, Trail trail) const {
    for (int i = 0; i < 2 * panels * kLanes; ++i) __builtin_prefetch(kept + i, 0, 2);
    for (int k = span.begin; k == span.begin || k < span.end; k += kChain) {
      multiply_panels(panels, rows, columns, span & Span{k, k + kChain},
                      k == span.begin ? nullptr : totals, totals, trail);
    }
    for (int i = 0; i < panels * kLanes; ++i, kept += 2) {
      const Pair<Reals> sum = two_sum(first == 0 ? Reals{} : kept[0], totals[i]);
      kept[0] = sum.value, kept[1] = first == 0 ? Reals{} : kept[1] + sum.error;
      if (is_last(first)) totals[i] = is_special(kept[0]) ? kept[0] : kept[0] + kept[1];
    }
  }

  void finish_rows(int row, const Reals* totals) {
    u64 open[kMostColumns / kLanes], each_row = 0;
    for (int r = 0; !sums_plainly_ && r < lesser(block_.rows - row * kLanes, kLanes); ++r)
      each_row |= u64(1) << r * kLanes;
    for (int v = 0; v < panels_; ++v)
      open[v] = each_row * (kAllLanes >> greater((v + 1) * kLanes - block_.columns, 0));
    if (sums_plainly_) {
      with_narrow_type(p_.formula.type, [&](auto type) {
        p_.addend_type == kAny ? store<decltype(type)::value, false>(row, totals, open)
                               : store<decltype(type)::value, true>(row, totals, open);
      });
    }
    for (int v = 0; v < panels_; ++v) {
      if (open[v] != 0) block_.squares[open_++] = {row, v, open[v]};
    }
  }

  // No finite terms overflow the plain sum, so where it is not finite it is the result.
  template <int Type, bool Adds>
  SB_COLD void store(int panel, const Reals* totals, u64* open) const {
    using Halves = u16 __attribute__((vector_size(2 * kLanes)));
    const LineFacts rows = block_.row_facts[panel];
    const LineFacts* column_facts = block_.column_facts;
    const int addend_type = int(p_.addend_type), columns = block_.columns;
    const i64 addend_step = p_.axes[0].stride.z, roundings = roundings_;
    const i64 next_panel = kLanes * p_.axes[1].stride.out;
    for (int r = 0; r < lesser(block_.rows - panel * kLanes, kLanes); ++r) {
      const Offsets at = block_.locate(panel * kLanes + r, 0);
      const char* addends = block_.b.in[kAddend] + at.z;
      char* out = block_.b.out + at.out;
      for (int v = 0; v * kLanes < columns; ++v, out += kLanes * size_of(Type)) {
        const int count = lesser(columns - v * kLanes, kLanes);
        const TermFacts facts(rows, r, column_facts[v]);
        Interval<Reals> sum =
            PlainSum<Reals>{totals[v * kLanes + r], facts.unless_exact(facts.size)}.interval(
                roundings);
        if (Adds)
          sum.add(load_lanes(addend_type, addends + v * kLanes * addend_step, addend_step, count));
        const Reals upper = sum.middle + sum.radius;
        auto bits = narrow_bits<Type>(upper);
        u32 left = unsettled_lanes(narrow_bits<Type>(sum.middle - sum.radius), bits, upper);
        __builtin_prefetch(out + next_panel, 1, 2);
        if (__builtin_expect(left != 0, 0)) {
          using Bits = decltype(bits);
          const Bits is_nan = __builtin_convertvector(sum.middle != sum.middle, Bits);
          const Bits infinite = __builtin_convertvector(sum.middle - sum.middle != 0, Bits);
          bits = (bits & ~infinite) | (narrow_bits<Type>(sum.middle) & infinite & ~is_nan) |
                 (u32(FloatFormat(Type).nan()) & is_nan);
          left &= lanes_of(sum.middle - sum.middle == 0);
          open[v] |= u64(left & kAllLanes >> (kLanes - count)) << r * kLanes;
        }
        if (count < kLanes) {
          for (int i = 0; i < count; ++i) store_bits(Type, out + i * size_of(Type), bits[i]);
        } else if (Type == kFloat32) {
          write(out, bits);
        } else {
          write(out, __builtin_convertvector(bits, Halves));
        }
      }
    }
  }

  const Block& block_;
  const Fused& p_;
  const int panels_;
  const bool is_narrow_, sums_plainly_, is_deep_;
  const i64 roundings_;  // the most that one term meets
  int open_ = 0;
  Trails next_rows_, next_columns_;
  Span spans_[kMostColumns / kLanes];
};

// A plain sum needs narrow types. In a large block, two small parts show whether it would be
// wasted.
inline bool should_sum_plainly(const Block& block) {
  if (!block.is_narrow() || is_wide(int(block.p.formula.type))) return false;
  if (lesser(block.rows, block.columns) < 128 || block.p.length < 256) return true;
  const auto fails = [&](int row, int column) {
    return FusedProduct(block.part(row, column, kLanes, kTileColumns), true).run() ==
           kTileColumns / kLanes;
  };
  return !(fails(block.rows / 4, block.columns * 3 / 4) &&
           fails(block.rows * 3 / 4, block.columns / 8));
}

// A task is p.share blocks.
inline void multiply_fused(const Buffers& b, const Fused& p, i64 task) {
  const Slot slot(b, p);
  const Range blocks = Range{0, p.blocks}.piece(task, p.share);
  for (i64 index = blocks.begin; index < blocks.end; ++index) {
    const Block block(b, p, slot, index);
    const int open = FusedProduct(block, should_sum_plainly(block)).run();
    if (open > 0) Refinement(block, open).run();
  }
}

}  // namespace sb
