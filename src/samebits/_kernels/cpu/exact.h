// The exact route of reductions and sparse rows on the CPU.
#pragma once

#include "cpu/deposit.h"
#include "jobs/tables.h"

namespace sb {

constexpr int kMaxGroup = 16;  // outputs that may share a cache line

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
      for (int i = 0; i < p_.words(); ++i) words_[zeroed_][i] = 0;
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

  // Few terms touch few digits, and tracking them is cheaper than scanning the window.
  void finish_short(const Offsets& at, Range range) {
    ExactTally tally(p_, words_[count_], 1);
    deposit_each(b_, p_, at, range, tally.sum, tally.squares);
    store_exact(b_, p_, at, tally);
  }

  ExactTally tally_of(int k) {
    ExactTally tally(p_, words_[k], 1);
    tally.rescan();
    return tally;
  }

  void carry(int k) {
    i64 carried[kMaxWords];
    tally_of(k).move_to(carried);
    for (int i = 0; i < p_.words(); ++i) words_[k][i] = carried[i];
  }

  SB_COLD void flush() {
    const Range range = waiting_[0].range;
    const i64 stretch = count_ > 1 && p_.lanes == 1 ? kStretch : kBetweenCarries;
    for (i64 i = 0; i * stretch < range.size(); ++i) {
      for (int k = 0; k < count_; ++k) {
        if (i > 0 && i * stretch % kBetweenCarries == 0) carry(k);
        deposit_range(b_, p_, waiting_[k].at, range.piece(i, stretch), words_[k]);
      }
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
  i64 words_[kMaxGroup][kMaxWords];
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
