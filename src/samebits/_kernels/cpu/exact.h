// The exact route of reductions and sparse rows on the CPU.
#pragma once

#include "cpu/deposit.h"
#include "cpu/transpose.h"
#include "jobs/tables.h"

namespace sb {

constexpr int kMaxGroup = 16;  // outputs that may share a cache line

// FixedPoint::rescan by vectors, without branches. It reads up to a vector past the window.
SB_INLINE void find_digits(FixedPoint& x) {
  constexpr int kSpan = 64;
  for (int first = kCounters; first < x.words; first += kSpan) {
    const int count = lesser(x.words - first, kSpan);
    u64 used = 0;
    for (int i = 0; i < count; i += kLanes) {
      used |= u64(lanes_of(read<Mask>(reinterpret_cast<const char*>(&x[first + i])) != 0)) << i;
    }
    used &= ~u64(0) >> (kSpan - count);
    x.low = used != 0 ? lesser(x.low, first + __builtin_ctzll(used)) : x.low;
    x.high = used != 0 ? first + 63 - leading_zeros(used) : x.high;
  }
}

// Collects unsettled outputs and works through them together, a stretch of terms at a time, so that
// neighbouring columns of a matrix read each cache line once.
class ExactQueue {
 public:
  // With a split, the totals of that split go to the workspace instead of being rounded.
  ExactQueue(const Buffers& b, const Reduction& p, i64 split = -1) : b_(b), p_(p), split_(split) {}
  ~ExactQueue() {
    if (count_ > 0) flush();
  }

  SB_COLD void push(const Offsets& at, i64 output = 0) {
    for (; zeroed_ <= count_; ++zeroed_) {
      for (int i = 0; i < p_.words() + kLanes; ++i) words_[zeroed_][i] = 0;
    }
    const Range range = split_ >= 0 ? p_.split(split_) : terms_of(b_, p_, at);
    if (split_ < 0 && range.size() <= kShort) return finish_short(at, range);
    waiting_[count_++] = {at, range, output};
    if (count_ == kMaxGroup || p_.is_sparse()) flush();
  }

 private:
  static constexpr i64 kShort = 32, kStretch = 1024, kBetweenCarries = 1 << 29;

  struct Waiting {
    Offsets at;
    Range range;
    i64 output;
  };

  void finish_short(const Offsets& at, Range range) {
    deposit_range(b_, p_, at, range, words_[count_]);
    store_exact(b_, p_, at, tally_of(count_));
  }

  SB_INLINE ExactTally tally_of(int k) {
    ExactTally tally(p_, words_[k], 1);
    find_digits(tally.sum), find_digits(tally.squares);
    return tally;
  }

  void carry(int k) {
    i64 carried[kMaxWords];
    tally_of(k).move_to(carried);
    for (int i = 0; i < p_.words(); ++i) words_[k][i] = carried[i];
  }

  // Whether the outputs are adjacent columns of one float32 matrix.
  bool are_adjacent_columns() const {
    bool adjacent = count_ >= 4 && !p_.along && p_.summed_rank == 1 && p_.x_type == kFloat32 &&
                    p_.terms != kProducts;
    for (int k = 1; k < count_; ++k) adjacent &= waiting_[k].at.x == waiting_[0].at.x + 4 * k;
    return adjacent;
  }

  // Gathering each column by itself would cost more than adding it.
  SB_COLD void deposit_transposed(Range range) {
    constexpr int kPitch = kStretch + 16;  // or the columns would share their cache sets
    alignas(64) float columns[kMaxGroup * kPitch];
    const i64 step = p_.run.stride.x;
    transpose(columns, kPitch, kFloat32, b_.in[kX] + waiting_[0].at.x + range.begin * step, step,
              int(range.size()), count_);
    Buffers staged = b_;
    Reduction contiguous = p_;
    contiguous.run.stride.x = sizeof(float);
    for (int k = 0; k < count_; ++k) {
      staged.in[kX] = reinterpret_cast<const char*>(columns + k * kPitch);
      deposit_range(staged, contiguous, {}, {0, range.size()}, words_[k]);
    }
  }

  SB_COLD void flush() {
    const Range range = waiting_[0].range;
    const i64 stretch = count_ > 1 && !p_.along ? kStretch : kBetweenCarries;
    const bool transposes = are_adjacent_columns();
    for (i64 i = 0; i * stretch < range.size(); ++i) {
      for (int k = 0; k < count_; ++k) {
        if (i > 0 && i * stretch % kBetweenCarries == 0) carry(k);
        if (!transposes) deposit_range(b_, p_, waiting_[k].at, range.piece(i, stretch), words_[k]);
      }
      if (transposes) deposit_transposed(range.piece(i, stretch));
    }
    for (int k = 0; k < count_; ++k) {
      if (split_ < 0) {
        store_exact(b_, p_, waiting_[k].at, tally_of(k));
      } else {
        const i64 entry = split_ * p_.outputs + waiting_[k].output;
        tally_of(k).move_to(b_.scratch<i64>(p_.words_at) + entry * p_.words());
      }
    }
    count_ = 0;
  }

  const Buffers& b_;
  const Reduction& p_;
  const i64 split_;
  int count_ = 0, zeroed_ = 0;
  Waiting waiting_[kMaxGroup];
  i64 words_[kMaxGroup][kMaxWords + kLanes];
};

// A split reduction: one task for each split of each group of outputs, then round_splits.
inline void deposit_splits(const Buffers& b, const Reduction& p, i64 task) {
  ExactQueue queue(b, p, task % p.splits);
  const Range group = Range{0, p.outputs}.piece(task / p.splits, kMaxGroup);
  for (i64 output = group.begin; output < group.end; ++output) {
    if (is_unsettled(b, p, output)) queue.push(p.locate_output(output), output);
  }
}

SB_INLINE void round_splits(const Buffers& b, const Reduction& p, i64 output, Scratch scratch) {
  if (!is_unsettled(b, p, output)) return;
  store_exact(b, p, p.locate_output(output),
              gather_copies(p, b.scratch<i64>(p.words_at), p.splits, output, scratch));
}

}  // namespace sb
