// Skinny products of narrow floats; see jobs/blocked.h. A task takes one split of p.share of the
// many lines, against one block of the few.
#pragma once

#include "cpu/reduce.h"
#include "cpu/transpose.h"
#include "jobs/blocked.h"

namespace sb {

constexpr int kFew = 8, kBlockTerms = 256, kShortLine = 64;

class BlockedProduct {
 public:
  BlockedProduct(const Buffers& b, const Reduction& p, const FewBlock& block, Range lines,
                 i64 split)
      : b_(b),
        p_(p),
        queue_(b, p),
        few_(block.count),
        width_(int(lines.size())),
        first_(block.first + lines.begin),
        split_(split),
        at_(p.locate_output(first_)) {}

  void run() {
    for (int r = 0; r < few_; ++r) {
      for (int i = 0; i < width_ + kLanes - 1; ++i) sums_[r][i] = sizes_[r][i] = 0;
    }
    const Range range = p_.split(split_);
    for (i64 done = range.begin; done < range.end; done += kBlockTerms) {
      const int terms = int(lesser<i64>(range.end - done, kBlockTerms));
      const BlockOperands in(b_, p_, at_, done);
      for (int r = 0; r < few_; ++r) {
        convert(factors_[r], in.few.type, in.few.first + r * in.few.line_step, in.few.term_step,
                terms);
        for (int k = terms; k < terms + kStep; ++k) factors_[r][k] = 0;
      }
      if (p_.along) {
        add_along(in.many, terms);
      } else if (terms <= kShortLine && in.many.term_step == size_of(in.many.type)) {
        add_short(in.many, terms);
      } else {
        add_across(in.many, terms);
      }
    }
    store(range.size());
  }

 private:
  SB_INLINE static Reals get(const double* from) {
    return read<Reals>(reinterpret_cast<const char*>(from));
  }
  SB_INLINE static void put(double* to, Reals x) { write(reinterpret_cast<char*>(to), x); }

  // Vector lanes hold neighbouring lines.
  SB_COLD void add_across(const Operand& many, int terms) {
    constexpr int kTerms = 4;
    Stage<float, kTile> stages[kTerms];
    for (int k = 0; k < terms; k += kTerms) {
      const char* rows[kTerms];
      for (int j = 0; j < kTerms; ++j) {
        // Past the end the last term is read again, against zero factors.
        const char* row = many.first + lesser(k + j, terms - 1) * many.term_step;
        rows[j] = stages[j](many.type, row, many.line_step, width_);
      }
      for (int i = 0; i < width_; i += kLanes) {
        // The next terms of these lines or, if each line is short, the next lines.
        const i64 turn = k / kTerms;
        __builtin_prefetch(many.line_step <= many.term_step
                               ? many.first + (k + kTerms + i / kLanes % kTerms) * many.term_step +
                                     i * many.line_step
                               : many.first + (width_ + i) * many.line_step + 64 * turn);
        Reals entries[kTerms];
        SB_UNROLL
        for (int j = 0; j < kTerms; ++j) entries[j] = load_reals<float>(rows[j], i / kLanes);
        for (int r = 0; r < few_; ++r) {
          PlainSum<Reals> sum = {get(sums_[r] + i), get(sizes_[r] + i)};
          SB_UNROLL
          for (int j = 0; j < kTerms; ++j) sum.add(entries[j], splat<Reals>(factors_[r][k + j]));
          put(sums_[r] + i, sum.sum), put(sizes_[r] + i, sum.size);
        }
      }
    }
  }

  // The same for short contiguous lines, a few of which are transposed whole.
  SB_COLD void add_short(const Operand& many, int terms) {
    constexpr int kVectors = 2, kLines = 32;
    alignas(64) float entries[kShortLine][kLines] = {};
    for (int first = 0; first < width_; first += kLines) {
      const int lines = lesser(width_ - first, kLines);
      const char* from = many.first + first * many.line_step;
      transpose(entries[0], kLines, many.type, from, many.line_step, lines, terms);
      for (int i = 0; i < lines; i += kVectors * kLanes) {
        const char* ahead = from + (2 * kLines + i) * many.line_step;
        const i64 ahead_step = kVectors * kLanes * many.line_step / terms;
        for (int r = 0; r < few_; r += 2) {
          const double* factors[2] = {factors_[r], factors_[lesser(r + 1, few_ - 1)]};
          PlainSum<Reals> sums[2 * kVectors] = {};
          for (int k = 0; k < terms; ++k) {
            __builtin_prefetch(ahead + k * ahead_step);
            SB_UNROLL
            for (int j = 0; j < 2 * kVectors; ++j)
              sums[j].add(load_reals<float>(reinterpret_cast<const char*>(entries[k] + i), j / 2),
                          splat<Reals>(factors[j % 2][k]));
          }
          SB_UNROLL
          for (int j = 0; j < 2 * kVectors; ++j) {
            const int line = first + i + j / 2 * kLanes;
            if (r + j % 2 >= few_ || line >= width_) continue;
            double *sum = sums_[r + j % 2] + line, *size = sizes_[r + j % 2] + line;
            put(sum, get(sum) + sums[j].sum), put(size, get(size) + sums[j].size);
          }
        }
      }
    }
  }

  // Vector lanes hold neighbouring terms.
  SB_COLD void add_along(const Operand& many, int terms) {
    Stage<float, kBlockTerms> stage;
    for (int i = 0; i < width_; ++i) {
      const char* line = many.first + i * many.line_step;
      if (terms == kBlockTerms)
        prefetch_ahead<kBlockTerms * sizeof(float), 0>(line + 2 * many.line_step);
      const char* entries = stage(many.type, line, many.term_step, terms);
      int r = 0;
      for (; r + 2 < few_; r += 4) add_line<4>(entries, terms, i, r);
      if (r < few_) add_line<2>(entries, terms, i, r);
    }
  }

  template <int Few>
  SB_INLINE void add_line(const char* entries, int terms, int line, int first) {
    PlainSum<Reals> sums[Few];
    const double* factors[Few];
    SB_UNROLL
    for (int r = 0; r < Few; ++r)
      sums[r] = {Reals{}, Reals{}}, factors[r] = factors_[lesser(first + r, few_ - 1)];
    for (int k = 0; k < terms; k += kLanes) {
      const Reals entry = load_reals<float>(entries, k / kLanes);
      SB_UNROLL
      for (int r = 0; r < Few; ++r) sums[r].add(entry, get(factors[r] + k));
    }
    SB_UNROLL
    for (int r = 0; r < Few; ++r) {
      if (first + r < few_)
        sums_[first + r][line] += sum_of_lanes(sums[r].sum),
            sizes_[first + r][line] += sum_of_lanes(sums[r].size);
    }
  }

  template <int Type>
  SB_INLINE int store_while_settled(int r, int i, const Offsets& at, i64 terms) {
    const i64 step = p_.axes[0].stride.out;
    char* out = b_.out + at.out;
    for (const int last = width_ - kLanes; i <= last; i += kLanes) {
      const PlainSum<Reals> sum = {get(sums_[r] + i), get(sizes_[r] + i)};
      if (!store_intervals<Type>(out + i * step, step, sum.interval(terms))) break;
    }
    return i;
  }

  SB_COLD void store(i64 terms) {
    const bool usual = p_.splits == 1 && p_.addend_type == kAny && p_.rounds_fast_pass();
    const Offsets& across = p_.axes[0].stride;
    for (int r = 0; r < few_; ++r) {
      const Offsets at = advanced(at_, p_.axes[1].stride, r);
      for (int i = 0; i < width_; i += kLanes) {
        if (usual)
          with_narrow_type(p_.formula.type, [&](auto type) {
            i = store_while_settled<decltype(type)::value>(r, i, at, terms);
          });
        if (i == width_) break;
        const Tally<Reals, kProducts> tally =
            PlainSum<Reals>{get(sums_[r] + i), get(sizes_[r] + i)}.tally(terms);
        const int count = lesser(width_ - i, kLanes);
        if (p_.splits == 1)
          store_estimates(b_, p_, advanced(at, across, i), across, tally, count, queue_);
        for (int lane = 0; p_.splits > 1 && lane < count; ++lane) {
          partial<kProducts>(b_, p_, first_ + r * p_.axes[0].extent + i + lane, split_) =
              lane_of(tally, lane);
        }
      }
    }
  }

  const Buffers& b_;
  const Reduction& p_;
  ExactQueue queue_;
  const int few_, width_;
  const i64 first_, split_;
  const Offsets at_;
  // The padding also keeps the rows in different cache sets.
  alignas(64) double factors_[kFew][kBlockTerms + kStep], sums_[kFew][kTile + 8],
      sizes_[kFew][kTile + 8];
};

inline void tally_blocked(const Buffers& b, const Reduction& p, i64 task) {
  const i64 many = p.axes[0].extent, tiles = ceil_div(many, p.share), rest = task / tiles;
  const Range lines = Range{0, many}.piece(task % tiles, p.share);
  const FewBlock block(p, rest / p.splits, kFew);
  // Lines that have to be gathered should stay in the first cache meanwhile.
  const Offsets& across = p.axes[0].stride;
  const i64 width = across.x + across.y == size_of(int(p.x_type)) ? kTile : kTile / 4;
  for (i64 i = 0; i * width < lines.size(); ++i)
    BlockedProduct(b, p, block, lines.piece(i, width), rest % p.splits).run();
}

}  // namespace sb
