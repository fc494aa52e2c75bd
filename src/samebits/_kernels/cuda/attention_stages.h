// Brings a tile's terms to the tensor cores, through two stages in shared memory that take turns.
#pragma once

#include "cuda/attention_tile.h"
#include "cuda/copies.h"

namespace sb {

// Four terms of a lane's four lines, as four vectors that run along the lines or across them.
template <bool Across>
struct Patch {
  Floats vectors[4];

  SB_INLINE float& at(int term, int line) {
    return Across ? vectors[term].at[line] : vectors[line].at[term];
  }
};

// A step's terms of one factor, in the rows that they have in the workspace. The fours of a row
// are permuted, so that the eight that a quarter of a warp reads lie in different banks.
template <bool Across>
struct Panel {
  static constexpr int kFours = (Across ? kTile : kStep) / 4;
  Floats fours[kTile * kStep / 4];

  static SB_INLINE int place(int row, int four) {
    return row * kFours + (four ^ (Across ? row / 4 % 4 : row / 16 % 2 * 4));
  }
  static SB_INLINE int pitch(const Lines& x) { return Across ? x.term_step : x.line_step; }

  // A thread brings a four from each of four rows. This is its first, in the first step.
  static SB_INLINE const float* share(const Lines& x) {
    return x.first + threadIdx.x / kFours * 4 * pitch(x) + threadIdx.x % kFours * 4;
  }
  SB_INLINE void fill(const float* share, const Lines& x) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i, share += pitch(x))
      start_copy<16>(fours + place(threadIdx.x / kFours * 4, threadIdx.x % kFours) + i * kFours,
                     share);
  }
  SB_INLINE Patch<Across> patch(int line, int term) const {
    Patch<Across> found;
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      found.vectors[i] =
          fours[(Across ? place(term, line / 4) : place(line, term / 4)) + i * kFours];
    return found;
  }
};

// The whole block must call each method.
template <int F>
class Stages {
 public:
  static constexpr bool kLeftAcross = F == kOverQueries, kRightAcross = F != kPairs;
  using Left = Panel<kLeftAcross>;
  using Right = Panel<kRightAcross>;

  SB_INLINE explicit Stages(const Tile& tile)
      : tile_(tile),
        left_(Left::share(tile.left)),
        right_(Right::share(tile.right)),
        unfetched_(tile.runs * tile.run / kStep) {
    fetch(0);
  }

  // Adds the next step's terms, if this warp `works`. Of the two warps that multiply a line, each
  // shows one half of its terms to `inspect`. With `cleans`, the right ones are made finite first.
  template <class Inspect>
  SB_INLINE void add_step(Sums& sums, bool works, bool cleans, Inspect inspect) {
    await_copies();
    fetch(turn_);
    turn_ = 1 - turn_;
    if (F == kPairs && !works) return;
    const Stage& stage = stages()[turn_];
    const int warp = Tile::warp(), line = Tile::first_line(Seat{}.group);
    SB_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int term = (half ^ warp ^ warp / 2) % 2 * 16 + 4 * Seat{}.quarter;
      auto left = stage.left.patch(warp / 2 * kWarp + line, term);
      auto right = stage.right.patch(warp % 2 * kWarp + line, term);
      if (cleans) {
        issue_loads();  // keeps this a branch
        SB_UNROLL
        for (int i = 0; i < 16; ++i)
          right.at(i / 4, i % 4) = finite_or_zero(right.at(i / 4, i % 4));
      }
      if (half == 0) inspect(left, right);
      if (!works) return;
      SB_UNROLL
      for (int first = 0; first < 4; first += 2) {
        double many[2][4], few[2][4];
        SB_UNROLL
        for (int i = 0; i < 8; ++i) {
          many[i / 4][i % 4] = left.at(first + i / 4, i % 4);
          few[i / 4][i % 4] = right.at(first + i / 4, i % 4);
        }
        multiply_add<4>(sums.of, many, few);
      }
    }
  }

 private:
  struct Stage {
    Left left;
    Right right;
  };
  static SB_INLINE Stage* stages() { return reinterpret_cast<Stage*>(dynamic_words); }

  SB_INLINE void fetch(int stage) {
    if (unfetched_-- > 0) {
      const Lines &left = tile_.left, &right = tile_.right;
      stages()[stage].left.fill(left_, left), stages()[stage].right.fill(right_, right);
      left_ += kStep * left.term_step, right_ += kStep * right.term_step;
      if (F != kOverKeys && (taken_ += kStep) == tile_.run) {
        left_ += left.next_run - i64(taken_) * left.term_step;
        right_ += right.next_run - i64(taken_) * right.term_step;
        taken_ = 0;
      }
    }
  }

  const Tile& tile_;
  const float *left_, *right_;
  int unfetched_, taken_ = 0;  // steps, and terms of this run
  int turn_ = 1;               // the stage that was read last
};

}  // namespace sb
