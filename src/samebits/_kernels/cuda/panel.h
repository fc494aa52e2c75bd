// Stages narrow floats (SB_ELEMENT) in shared memory, in *panels* of 32 lines by 32 terms. A
// panel's rows run the way that memory does, so every layout is copied in whole vectors where it is
// aligned.
#pragma once

#include "cuda/copies.h"
#include "cuda/patch.h"
#include "cuda/tensor.h"

namespace sb {

constexpr int kPanelSide = 32, kPanelRowBytes = kPanelSide * kElementBytes;

// Lanes that read together are four rows apart, and a gap after every four keeps them in different
// banks.
SB_INLINE constexpr int four_rows_bytes(bool across) {
  return 4 * kPanelRowBytes + (across ? 32 : 16 * kElementBytes);
}
constexpr int kPanelBytes = kPanelSide / 4 * four_rows_bytes(false);

// The same place in shared memory. The compiler would otherwise work it out again at each use.
SB_INLINE char* kept_in_register(char* shared) {
#ifdef __CUDACC__
  const u32 address = __shfl_sync(kWholeWarp, u32(__cvta_generic_to_shared(shared)), threadIdx.x);
  return static_cast<char*>(__cvta_shared_to_generic(address));
#else
  return shared;
#endif
}

// How an operand is copied: in vectors along its lines, in vectors across them, or by elements.
enum Copying : int { kAlong, kAcross, kByElements };

SB_INLINE bool runs_across(const Operand& operand) {
  return operand.line_step == kElementBytes && operand.term_step != kElementBytes;
}

SB_INLINE Copying best_copying(const Operand& operand, int lines, int terms) {
  const bool across = runs_across(operand);
  const i64 row_step = across ? operand.term_step : operand.line_step;
  const bool whole = (across || operand.term_step == kElementBytes) && row_step == int(row_step) &&
                     (reinterpret_cast<u64>(operand.first) | u64(row_step)) % sizeof(Vector) == 0 &&
                     (across ? lines : terms) % kVectorTerms == 0;
  return !whole ? kByElements : across ? kAcross : kAlong;
}

// One operand's panels, side by side, for a block of kSmallBlock threads. Lines and terms that do
// not exist hold zeros. A `stage` is an offset in bytes.
template <int Count, Copying How>
class Panels {
 public:
  // This warp will read panel `own`.
  SB_INLINE Panels(const Operand& operand, int lines, char* panels, int own)
      : across_(How == kByElements ? runs_across(operand) : How == kAcross),
        row_step_(across_ ? operand.term_step : operand.line_step),
        column_step_(How != kByElements ? kElementBytes
                     : across_          ? operand.line_step
                                        : operand.term_step) {
    const int row = threadIdx.x / kRowThreads, column = threadIdx.x % kRowThreads * kWidth;
    from_ = operand.first + row * row_step_ + column * column_step_;
    to_ = kept_in_register(panels + offset(row, column));
    lines_ = lines - (across_ ? column : row), term_ = across_ ? row : column;
    const Seat seat;
    const int line = 4 * seat.group, term = 4 * seat.quarter;
    patch_ = kept_in_register(panels + own * kPanelBytes +
                              (across_ ? offset(term, line) : offset(line, term)));
  }

  // Starts to copy the next 32 terms, of which `terms` exist.
  SB_INLINE void fetch(int stage, int terms) {
    const auto copy_panel = [&](int k) {
      const int lines = lines_ - k * kPanelSide;
      const char* from =
          across_ ? from_ + k * kPanelSide * column_step_ : down(from_, k * kPanelSide);
      SB_UNROLL
      for (int r = 0; r < kPanelSide; r += kSmallBlock / kRowThreads) {
        const bool present = (across_ ? 0 : r) < lines && term_ + (across_ ? r : 0) < terms;
        start_copy<kWidth * kElementBytes>(to_ + stage + k * kPanelBytes + offset(r, 0),
                                           down(from, r), present);
      }
    };
    if constexpr (How == kByElements) {
      SB_NO_UNROLL
      for (int k = 0; k < Count; ++k) copy_panel(k);
    } else {
      SB_UNROLL
      for (int k = 0; k < Count; ++k) copy_panel(k);
    }
    from_ = across_ ? down(from_, kPanelSide) : from_ + kPanelSide * column_step_;
  }

  // This lane's share of the first or the second 16 terms.
  SB_INLINE void read_patch(int stage, int half, float (&entries)[4][4]) const {
    const char* from = patch_ + stage + half * (across_ ? offset(16, 0) : offset(0, 16));
    Quad raw[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) raw[i] = read<Quad>(from + i * kPanelRowBytes);
    unpack(raw, across_, entries);
  }

 private:
  static constexpr int kWidth = How == kByElements ? 1 : kVectorTerms,
                       kRowThreads = kPanelSide / kWidth;

  // Vectors have a step of 32 bits, which saves registers.
  SB_INLINE const char* down(const char* from, int rows) const {
    return from + rows * (How == kByElements ? row_step_ : i64(int(row_step_)));
  }
  SB_INLINE int offset(u32 row, u32 column) const {
    return row / 4 * four_rows_bytes(across_) + row % 4 * kPanelRowBytes + column * kElementBytes;
  }

  const bool across_;  // a row runs across the lines
  const i64 row_step_, column_step_;
  const char* from_;  // this thread's first element of the next terms
  char* to_;
  const char* patch_;
  int lines_, term_;  // the lines that exist from that element's on, and its term
};

}  // namespace sb
