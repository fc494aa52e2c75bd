// Stages narrow floats (SB_ELEMENT) in shared memory, in *panels* of 32 lines by 32 terms. A panel's
// rows run the way that memory does, so every layout is copied in whole vectors where it is aligned.
#pragma once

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

// Starts to copy `present` bytes, and fills the rest of Size with zeros.
template <int Size>
SB_INLINE void start_copy(char* to, const char* from, int present) {
#if __CUDA_ARCH__ >= 800
  const u32 shared = u32(__cvta_generic_to_shared(to));
  if constexpr (Size == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(from), "r"(present) : "memory");
  } else if constexpr (Size == 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared), "l"(from), "r"(present) : "memory");
  } else
#endif
  {
    SB_UNROLL
    for (int at = 0; at < Size; at += kElementBytes)
      store_bits(SB_ELEMENT, to + at, at < present ? load_bits(SB_ELEMENT, from + at) : 0);
  }
}

// Waits for the copies of the whole block.
SB_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

// One operand's panels, side by side, for a block of kSmallBlock threads.
template <int Count>
class Panels {
 public:
  SB_INLINE Panels(const Operand& operand, int lines) : lines_(lines) {
    across_ = operand.line_step == kElementBytes && operand.term_step != kElementBytes;
#ifdef SB_ALONG
    across_ = false;
#endif
    row_step_ = across_ ? operand.term_step : operand.line_step;
    column_step_ = across_ ? operand.line_step : operand.term_step;
    whole_ = column_step_ == kElementBytes &&
             (reinterpret_cast<u64>(operand.first) | u64(row_step_)) % 16 == 0;
    const int width = whole_ ? 16 / kElementBytes : 1;
    from_ = operand.first + own_row(width) * row_step_ + own_column(width) * column_step_;
  }

  // Starts to copy the next 32 terms, of which `terms` exist. What does not exist becomes zero.
  SB_INLINE void fetch(char* stage, int terms) {
    whole_ ? copy<16 / kElementBytes>(stage, terms) : copy<1>(stage, terms);
    from_ += kPanelSide * (across_ ? row_step_ : column_step_);
  }

  // This lane's share of the first or the second 16 terms of a panel.
  SB_INLINE void read_patch(const char* panel, int half, float (&entries)[4][4]) const {
    const Seat seat;
    const int term = 4 * half + seat.quarter;
    const char* from = panel + (across_ ? term * four_rows_bytes(true) + seat.group * int(sizeof(Quad))
                                        : seat.group * four_rows_bytes(false) + term * int(sizeof(Quad)));
    Quad raw[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) raw[i] = read<Quad>(from + i * kPanelRowBytes);
    unpack(raw, across_, entries);
  }

 private:
  SB_INLINE static int own_row(int width) { return threadIdx.x / (kPanelSide / width); }
  SB_INLINE static int own_column(int width) { return threadIdx.x % (kPanelSide / width) * width; }

  template <int Width>
  SB_INLINE void copy(char* stage, int terms) const {
    constexpr int kRowsAtOnce = kSmallBlock * Width / kPanelSide;
    const int row = own_row(Width), column = own_column(Width), four_rows = four_rows_bytes(across_);
    char* to = stage + row / 4 * four_rows + row % 4 * kPanelRowBytes + column * kElementBytes;
    const i64 panel_step = kPanelSide * (across_ ? column_step_ : row_step_);
    const auto copy_panel = [&](int k) {
      const int lines = lines_ - k * kPanelSide;
      const int rows = (across_ ? terms : lines) - row, columns = (across_ ? lines : terms) - column;
      const int present = greater(lesser(columns, Width), 0) * kElementBytes;
      SB_UNROLL
      for (int r = 0; r < kPanelSide; r += kRowsAtOnce) {
        start_copy<Width * kElementBytes>(to + k * kPanelBytes + r / 4 * four_rows,
                                          from_ + k * panel_step + r * row_step_, r < rows ? present : 0);
      }
    };
    if constexpr (Width > 1) {
      SB_UNROLL
      for (int k = 0; k < Count; ++k) copy_panel(k);
    } else {
      SB_NO_UNROLL
      for (int k = 0; k < Count; ++k) copy_panel(k);
    }
  }

  const char* from_;  // this thread's first element of the next terms
  i64 row_step_, column_step_;
  int lines_;
  bool across_, whole_;  // a row runs across lines; vectors can be copied whole
};

}  // namespace sb
