// Brings the terms of a convolution's tile to shared memory, and measures them on the way.
#pragma once

#include "cuda/tensor.h"
#include "cuda/windows.h"

namespace sb {

constexpr int kStepTerms = 16, kSlots = 8;

// A step's terms of some lines. The cell in row r and slot s holds the terms s and s + 8 of the
// lines r and r + Lines / 2. With the odd pitch, neither eight rows nor eight slots nor two rows of
// four even slots meet in a bank.
template <int Lines>
struct Stage {
  struct alignas(16) Cell {
    float entry[2][2];  // by term and line
  };
  Cell cells[Lines / 2][kSlots + 1];

  template <int N>
  SB_INLINE void get(int row, int slot, double (&to)[2][N], int first) const {
    const Cell cell = cells[row][slot];
    SB_UNROLL
    for (int e = 0; e < 4; ++e) to[e / 2][first + e % 2] = cell.entry[e / 2][e % 2];
  }
};

// What is known of all entries of one operand.
struct Extremes {
  u32 largest;        // the bits of a bound on their magnitudes
  int unit_exponent;  // every entry is a multiple of 2 to this power

  SB_INLINE void merge(const Extremes& other) {
    largest = greater(largest, other.largest);
    unit_exponent = lesser(unit_exponent, other.unit_exponent);
  }
};

// One thread's part of one operand: the windows, which are the many lines, or the kernels.
template <int Lines, int Threads, bool IsMany>
class Carrier {
  static constexpr int kRows = (4 * Lines < Threads ? 4 * Lines : Threads) / kSlots;
  static constexpr int kCells = Lines / 2 / kRows;

 public:
  // `spots` are those of the tile's lines. Spare threads repeat the work of others.
  SB_INLINE Carrier(const Spot* spots, bool along) {
    const int thread = threadIdx.x % (kRows * kSlots);
    row_ = along ? thread / kSlots : thread % kRows;
    slot_ = along ? thread % kSlots : thread / kRows;
    SB_UNROLL
    for (int i = 0; i < 2 * kCells; ++i) {
      const Spot& spot = spots[line(i)];
      offset_[i] = IsMany ? spot.x : spot.kernel, code_[i] = spot.code;
    }
  }

  SB_INLINE void fetch(const Buffers& b, const Convolution& p, const Term* step) {
    SB_UNROLL
    for (int k = 0; k < 2; ++k) {
      const Term term = step[slot_ + kSlots * k];
      const char* from = IsMany ? element(b.in[kX], term.x) : element(b.in[kY], term.kernel);
      SB_UNROLL
      for (int i = 0; i < 2 * kCells; ++i) {
        const bool exists = IsMany ? p.is_inside(code_[i] + term.code) : term.code != kNoTerm;
        raw_[k][i] = exists ? bits_at(from, offset_[i]) : 0;
      }
    }
  }

  SB_INLINE void deliver(Stage<Lines>& stage, bool as_magnitudes) {
    SB_UNROLL
    for (int c = 0; c < kCells; ++c) {
      typename Stage<Lines>::Cell cell;
      SB_UNROLL
      for (int e = 0; e < 4; ++e) {
        const int i = 2 * c + e % 2;
        const float x = widen(raw_[e / 2][i]);
        squares_[i] = add_upward(squares_[i], x, x);
        cell.entry[e / 2][e % 2] = as_magnitudes ? magnitude(x) : x;
      }
      stage.cells[row_ + c * kRows][slot_] = cell;
    }
  }

  // Doubling drops the sign. Zeros wrap to the largest number when one is subtracted.
  SB_INLINE void inspect() {
    SB_UNROLL
    for (int e = 0; e < 4 * kCells; ++e) {
      const u32 bits = bit_cast<u32>(widen(raw_[e % 2][e / 2]));
      any_bits_ |= bits;
      largest_ = greater(largest_, 2 * bits), least_ = lesser(least_, 2 * bits - 1);
    }
  }

  // With long mantissas, and sizes from 2^-50 to 2^50, an operand's extremes are seldom of use.
  SB_INLINE bool is_ordinary() const {
    return SB_ELEMENT == kFloat32 && any_bits_ % 8 != 0 && largest_ - (77u << 24) < 100u << 24;
  }

  // The whole warp must call it.
  SB_INLINE void publish(float (*squares)[kSlots + 1], Extremes& of_warp, bool saw_all) const {
    SB_UNROLL
    for (int i = 0; i < 2 * kCells; ++i) squares[line(i)][slot_] = squares_[i];
    Extremes all = {largest_ / 2, greater(int(least_ >> 24), 1) - 150 + (__ffs(any_bits_) - 1)};
    if (!saw_all) all = {u32(FloatFormat(kFloat32).infinity()), -149};
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      all.merge({__shfl_xor_sync(kWholeWarp, all.largest, distance),
                 __shfl_xor_sync(kWholeWarp, all.unit_exponent, distance)});
    }
    if (threadIdx.x % kWarp == 0) of_warp = all;
  }

 private:
  SB_INLINE int line(int i) const { return row_ + i / 2 * kRows + i % 2 * (Lines / 2); }

  int row_, slot_;
  u32 offset_[2 * kCells], code_[2 * kCells], raw_[2][2 * kCells];
  float squares_[2 * kCells] = {};
  u32 any_bits_ = 1u << 23, largest_ = 0, least_ = ~0u;
};

}  // namespace sb
