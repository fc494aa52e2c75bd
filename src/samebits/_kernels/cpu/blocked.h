// Skinny products of narrow floats; see jobs/blocked.h. A task takes one split of p.tile of the
// many lines, against one block of the few.
#pragma once

#include "cpu/reduce.h"
#include "jobs/blocked.h"

namespace sb {

constexpr int kFew = 8, kBlockTerms = 256;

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
      p_.lanes == 1 ? add_across(in.many, terms) : add_along(in.many, terms);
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

  SB_COLD void store(i64 terms) {
    const Offsets& across = p_.axes[0].stride;
    for (int r = 0; r < few_; ++r) {
      const Offsets at = advanced(at_, p_.axes[1].stride, r);
      for (int i = 0; i < width_; i += kLanes) {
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
  const i64 many = p.axes[0].extent, tiles = ceil_div(many, p.tile), rest = task / tiles;
  const Range lines = Range{0, many}.piece(task % tiles, p.tile);
  const FewBlock block(p, rest / p.splits, kFew);
  // Lines that have to be gathered should stay in the first cache meanwhile.
  const Offsets& across = p.axes[0].stride;
  const i64 width = across.x + across.y == size_of(int(p.x_type)) ? kTile : kTile / 4;
  for (i64 i = 0; i * width < lines.size(); ++i)
    BlockedProduct(b, p, block, lines.piece(i, width), rest % p.splits).run();
}

}  // namespace sb
