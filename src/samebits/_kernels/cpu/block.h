// A block of a fused product's result, and the memory that one thread works on it in.
//
// A *square* is the kLanes by kLanes elements of one panel of rows and one of columns.
#pragma once

#include "cpu/panels.h"

namespace sb {

constexpr int kMostLanes = 8;       // Python sizes the regions for any SIMD level
constexpr int kGroupRows = 32;      // packed at once
constexpr int kTileColumns = 24;    // a whole number of tiles at any level
constexpr int kMostColumns = 384;   // in a block, whose panels should stay in the second cache
constexpr int kMostShallow = 8192;  // terms; a deeper product keeps two float64s for each sum
constexpr int kFlagBytes = 64, kMostFolds = 8, kLineFacts = 3;
static_assert(sizeof(LineFacts) == kLineFacts * sizeof(Reals));

// The kept axes are the columns, the rows and the batch. The workspace is a zeroed flag for each
// thread, and then a slot for each. _plans/cpu/plan_fused.py lays out a slot.
struct Fused : Reduction {
  i64 blocks, block_rows, block_columns;
  i64 slots_at, slot_bytes;
  i64 column_panels_at, row_facts_at, column_facts_at, squares_at, sums_at, sums_bytes;
};

struct OpenSquare {
  int row, column;  // of its panels
  u64 open;         // bit kLanes r + c says that the element in row r and column c is unsettled
};

// There are as many slots as threads, so one is free at any moment.
class Slot {
 public:
  Slot(const Buffers& b, const Fused& p) {
    i64 slot = 0;
    while (__atomic_exchange_n(flag_ = b.scratch<u8>(slot * kFlagBytes), 1, __ATOMIC_ACQUIRE))
      slot = (slot + 1) % p.slots;
    start = p.slots_at + slot * p.slot_bytes;
  }
  Slot(const Slot&) = delete;
  ~Slot() { __atomic_store_n(flag_, 0, __ATOMIC_RELEASE); }

  i64 start;

 private:
  u8* flag_;
};

// Whether float32 holds the type, so that products of two such are exact in float64.
SB_INLINE bool fits_float32(i64 type) { return type == kFloat32 || size_of(int(type)) <= 2; }

class Block {
 public:
  Block(const Buffers& buffers, const Fused& plan, const Slot& slot, i64 index)
      : b(buffers), p(plan) {
    const i64 all_columns = p.axes[0].extent, all_rows = p.axes[1].extent;
    const i64 down = ceil_div(all_rows, p.block_rows),
              across = ceil_div(all_columns, p.block_columns);
    const Range own_rows = Range{0, all_rows}.piece(index % down, p.block_rows);
    const Range own_columns = Range{0, all_columns}.piece(index / down % across, p.block_columns);
    rows = int(own_rows.size()), columns = int(own_columns.size());
    at_ = p.locate_output((index / down / across * all_rows + own_rows.begin) * all_columns +
                          own_columns.begin);
    x = {b.in[kX] + at_.x, int(p.x_type), p.axes[1].stride.x, p.run.stride.x};
    y = {b.in[kY] + at_.y, int(p.y_type), p.axes[0].stride.y, p.run.stride.y};
    const i64 start = slot.start;
    row_panels = b.scratch<Reals>(start);
    column_panels = b.scratch<Reals>(start + p.column_panels_at);
    row_facts = b.scratch<LineFacts>(start + p.row_facts_at);
    column_facts = b.scratch<LineFacts>(start + p.column_facts_at);
    squares = b.scratch<OpenSquare>(start + p.squares_at);
    sums = b.scratch<Reals>(start + p.sums_at);
  }

  // A part of the block, in the same memory.
  SB_INLINE Block part(int row, int column, int part_rows, int part_columns) const {
    Block part = *this;
    part.at_ = locate(row, column), part.rows = part_rows, part.columns = part_columns;
    part.x.first += row * x.line_step, part.y.first += column * y.line_step;
    return part;
  }

  SB_INLINE bool is_narrow() const { return fits_float32(x.type) && fits_float32(y.type); }
  SB_INLINE Offsets locate(int row, int column) const {
    return advanced(advanced(at_, p.axes[1].stride, row), p.axes[0].stride, column);
  }
  SB_INLINE int terms_from(i64 first) const { return int(lesser<i64>(p.length - first, kChunk)); }

  const Buffers& b;
  const Fused& p;
  int rows, columns;
  Operand x, y;
  Reals *row_panels, *column_panels, *sums;
  LineFacts *row_facts, *column_facts;
  OpenSquare* squares;

 private:
  Offsets at_;
};

SB_INLINE int panels_of(int lines) { return (lines + kLanes - 1) / kLanes; }

}  // namespace sb
