// Skinny products of narrow floats; see jobs/blocked.h. A task takes one split of p.share of the
// many lines, against one block of the few.
#pragma once

#include "cpu/panels.h"
#include "cpu/reduce.h"
#include "cpu/transpose.h"
#include "jobs/blocked.h"

namespace sb {

constexpr int kFew = 4, kBlockTerms = 1024, kShortLine = 64;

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

  // One term of every line. A stage would convert integers one by one.
  SB_INLINE const char* stage_term(Stage<float, kTile>& stage, const Operand& many,
                                   const char* term) const {
    const int size = size_of(many.type);
    if (is_float(many.type) || many.line_step != size)
      return stage(many.type, term, many.line_step, width_);
    for (int i = 0; i < width_; i += kLanes) {
      const Reals entries = i + kLanes <= width_
                                ? load_entries(many.type, term + i * size)
                                : gather_lanes(many.type, term + i * size, size, width_ - i);
      write(reinterpret_cast<char*>(stage.buffer + i), __builtin_convertvector(entries, Floats));
    }
    return reinterpret_cast<const char*>(stage.buffer);
  }

  // Vector lanes hold neighbouring lines.
  SB_COLD void add_across(const Operand& many, int terms) {
    constexpr int kTerms = 4;
    static constexpr float kZeros[kTile] = {};
    Stage<float, kTile> stages[kTerms];
    for (int k = 0; k < terms; k += kTerms) {
      const char* rows[kTerms];
      for (int j = 0; j < kTerms; ++j) {
        const char* row = many.first + (k + j) * many.term_step;
        rows[j] = k + j < terms ? stage_term(stages[j], many, row)
                                : reinterpret_cast<const char*>(kZeros);
      }
      for (int i = 0; i < width_; i += kLanes) {
        // Later terms of these lines or, if each line is short, the next lines.
        if (many.line_step <= many.term_step) {
          const char* ahead = many.first + i * many.line_step +
                              (k + 2 * kTerms + i / kLanes % 2 * 2) * many.term_step;
          __builtin_prefetch(ahead, 0, 2), __builtin_prefetch(ahead + many.term_step, 0, 2);
        } else {
          __builtin_prefetch(many.first + (width_ + i) * many.line_step + 64 * (k / kTerms));
        }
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
    const auto of_type = [&](auto type) {
      constexpr int kType = decltype(type)::value;
      if (few_ == 1) return add_lines<kType, 1>(many, terms);
      few_ == 2 ? add_lines<kType, 2>(many, terms) : add_lines<kType, kFew>(many, terms);
    };
    if (many.type == kFloat32) return of_type(Constant<kFloat32>{});
    many.type == kBfloat16 ? of_type(Constant<kBfloat16>{}) : of_type(Constant<kAny>{});
  }

  // The lanes of kLanes lines are added up together, by a transposition.
  template <int Type, int Few>
  SB_COLD void add_lines(const Operand& many, int terms) {
    const int type = type_or<Type>(many.type);
    const int whole = many.term_step == size_of(type) ? terms - terms % (2 * kLanes) : 0;
    const i64 ahead = ceil_div(4096, terms * size_of(type)) * many.line_step;
    const double* factors[Few];
    for (int r = 0; r < Few; ++r) factors[r] = factors_[lesser(r, few_ - 1)];
    Stage<float, kBlockTerms> stage;
    for (int first = 0; first < width_; first += kLanes) {
      Reals sums[Few][kLanes], sizes[Few][kLanes];
      for (int i = 0; i < kLanes; ++i) {
        const char* line = many.first + lesser(first + i, width_ - 1) * many.line_step;
        PlainSum<Reals> chains[2][Few] = {};
        const auto add = [&](int chain, int k, Reals entry) {
          SB_UNROLL
          for (int r = 0; r < Few; ++r) chains[chain][r].add(entry, get(factors[r] + k));
        };
        for (int k = 0; k < whole; k += 2 * kLanes) {
          __builtin_prefetch(line + k * size_of(type) + ahead);
          add(0, k, load_entries(type, line + k * size_of(type)));
          add(1, k + kLanes, load_entries(type, line + (k + kLanes) * size_of(type)));
        }
        if (whole < terms) {
          const char* rest =
              stage(type, line + whole * many.term_step, many.term_step, terms - whole);
          for (int k = whole; k < terms; k += kLanes)
            add(0, k, load_reals<float>(rest, (k - whole) / kLanes));
        }
        SB_UNROLL
        for (int r = 0; r < Few; ++r) {
          sums[r][i] = chains[0][r].sum + chains[1][r].sum;
          sizes[r][i] = chains[0][r].size + chains[1][r].size;
        }
      }
      for (int r = 0; r < lesser(Few, few_); ++r)
        add_lanes(sums_[r] + first, sums[r]), add_lanes(sizes_[r] + first, sizes[r]);
    }
  }

  SB_INLINE static void add_lanes(double* totals, Reals (&lines)[kLanes]) {
    transpose_square(lines);
    Reals total = get(totals);
    SB_UNROLL
    for (int i = 0; i < kLanes; ++i) total += lines[i];
    put(totals, total);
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
        Tally<Reals, kProducts> tally =
            PlainSum<Reals>{get(sums_[r] + i), get(sizes_[r] + i)}.tally(terms);
        decide(tally.sum[0], tally.sum[0].hi);  // no finite terms overflow a plain sum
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
