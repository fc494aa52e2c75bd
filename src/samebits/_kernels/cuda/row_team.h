// The threads that share a row of a row formula, and where that row's elements lie.
#pragma once

#include "cuda/enclosure.h"
#include "cuda/grid.h"

namespace sb {

constexpr int kRowArrays = 8, kFirstRowOutput = 5;  // the operands, and then the outputs
constexpr int kMaxKeptAxes = 3, kMaxNumbers = 8;

struct RowAxis {
  i64 extent, strides[kRowArrays];
};

// A row is one or more runs of columns. Needs fewer than 2^31 teams, and rows whose length and
// strides lie between 0 and 2^30.
struct RowFormula {
  i64 rows, length, kept_rank;
  RowAxis kept[kMaxKeptAxes];
  int column_strides[kRowArrays], run_strides[kRowArrays];
  i64 run_length;
  i64 run_factor, run_shift;  // position / run_length = position run_factor / 2^(32 + run_shift)
  Enclosure inverse;          // of the length
  i64 numbers[kMaxNumbers];   // the bits of the formula's constants
  i64 forced;
  i64* repair_counter;

  i64 lanes;                     // in a team: part of a warp, or the whole block
  i64 holds;                     // whether shared memory has a float for each element of a block
  i64 splits = 1, split_length;  // of each row. With several, a launch takes only one pass
  i64 first_pass, merges;        // whether it merges the splits' totals, and reads no elements
  i64 partials_at, values_at;    // those totals, and each row's values between launches
};

struct RowTeam {
  u32 lane, lanes, row, split;
  u32 begin, end;  // the positions in the row that it takes; none if it is not active
  bool is_active;

  SB_INLINE explicit RowTeam(const RowFormula& p) : lanes(u32(p.lanes)) {
    const u32 index = u32(thread_index() >> (__ffs(lanes) - 1)), rows = u32(p.rows);
    const bool is_whole = p.splits == 1 || p.merges;
    lane = threadIdx.x & (lanes - 1);
    is_active = index < (is_whole ? rows : rows * u32(p.splits));
    split = is_whole || !is_active ? 0 : index / rows;
    row = is_active ? index - split * rows : 0;
    begin = split * u32(p.split_length);
    end = !is_active ? 0 : u32(is_whole ? p.length : lesser(begin + p.split_length, p.length));
  }

  SB_INLINE bool leads() const { return is_active && lane == 0; }

  // Joins the lanes' values, which are made of 64-bit words. If merge(a, b) does not depend on the
  // order of the two, all lanes get the same. The whole warp must call it, with the whole team.
  template <class T, class Merge>
  SB_INLINE void join(T& value, Merge merge) const {
    join_in_warp(value, lesser<u32>(lanes, kWarp), merge);
    if (lanes <= kWarp) return;
    __shared__ T of_warp[kBlock / kWarp];
    if (lane % kWarp == 0) of_warp[lane / kWarp] = value;
    __syncthreads();
    value = of_warp[lane & (lanes / kWarp - 1)];
    __syncthreads();
    join_in_warp(value, lanes / kWarp, merge);
  }

 private:
  template <class T, class Merge>
  static SB_INLINE void join_in_warp(T& value, u32 count, Merge merge) {
    struct Words {
      i64 each[sizeof(T) / 8];
    };
    SB_NO_UNROLL
    for (u32 distance = count / 2; distance > 0; distance /= 2) {
      Words other = bit_cast<Words>(value);
      SB_UNROLL
      for (i64& word : other.each) word = __shfl_xor_sync(kWholeWarp, word, distance);
      merge(value, bit_cast<T>(other));
    }
  }
};

SB_INLINE bool any_in_warp(bool vote) { return __ballot_sync(kWholeWarp, vote) != 0; }

// Where one row starts in each array.
template <bool IsNested>
struct RowStart {
  char* address[kRowArrays];

  SB_INLINE RowStart(const Buffers& b, const RowFormula& p, u32 row) {
    SB_UNROLL
    for (int k = 0; k < kFirstRowOutput; ++k) address[k] = const_cast<char*>(b.in[k]);
    address[kFirstRowOutput] = b.out;
    address[kFirstRowOutput + 1] = b.further[0], address[kFirstRowOutput + 2] = b.further[1];
    SB_NO_UNROLL
    for (int axis = 0; axis < p.kept_rank; ++axis) {
      const u32 rest = axis + 1 == p.kept_rank ? 0 : row / u32(p.kept[axis].extent);
      const u32 place = row - rest * u32(p.kept[axis].extent);
      SB_UNROLL
      for (int k = 0; k < kRowArrays; ++k) address[k] += place * p.kept[axis].strides[k];
      row = rest;
    }
  }

  SB_INLINE char* at(const RowFormula& p, int array, u32 position) const {
    const u32 run = IsNested ? u32(u64(position) * u32(p.run_factor) >> 32) >> p.run_shift : 0;
    const u32 column = position - run * u32(p.run_length);
    return address[array] + u64(column) * u32(p.column_strides[array]) +
           u64(run) * u32(p.run_strides[array]);
  }
};

}  // namespace sb
