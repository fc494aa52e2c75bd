// The fast pass of sparse products. The kept axes are the dense operand's columns, then the rows.
#pragma once

#include "cpu/column.h"

namespace sb {

constexpr int kEntriesAhead = 6;

struct Rows : Reduction {
  i64 tasks;
};

// The rows of one task. Tasks get equal shares of entries plus rows.
inline Range rows_of_task(const Buffers& b, const Rows& p, i64 task) {
  const i64 rows = p.axes[p.kept_rank - 1].extent;
  const int type = int(p.index_type);
  const auto boundary = [&](i64 index) {
    const u64 target = index * ceil_div(p.length + rows, p.tasks);
    Range left = {0, index == 0 ? 0 : rows};
    while (index < p.tasks && left.size() > 0) {
      const i64 row = left.begin + left.size() / 2;
      const bool before =
          u64(load_index(type, b.in[kPointers] + row * size_of(type))) + row < target;
      left = before ? Range{row + 1, left.end} : Range{left.begin, row};
    }
    return left.end;
  };
  return {boundary(task), boundary(task + 1)};
}

template <int Index, bool Wide>
void multiply_columns(const Buffers& b, const Reduction& p, Range rows) {
  const i64 columns = p.outputs / p.axes[p.kept_rank - 1].extent;
  ColumnProduct<Index, Wide> product(b, p);
  for (i64 column = 0; column < columns; ++column) {
    product.run(p.locate_output(rows.begin * columns + column), rows.size());
  }
}

inline void rows_by_column(const Buffers& b, const Rows& p, i64 task) {
  const Range rows = rows_of_task(b, p, task);
  const bool wide = p.terms == kProducts && !is_narrow(p);
  if (p.index_type == kInt32)
    return (wide ? multiply_columns<kInt32, true> : multiply_columns<kInt32, false>)(b, p, rows);
  (wide ? multiply_columns<kInt64, true> : multiply_columns<kInt64, false>)(b, p, rows);
}

inline void copy_addends(const Buffers& b, const Reduction& p, const Offsets& at, int width) {
  const Offsets& across = p.axes[0].stride;
  const int size = size_of(int(p.formula.type));
  if (p.addend_type == p.formula.type && across.z == size && across.out == size)
    return void(__builtin_memcpy(b.out + at.out, b.in[kAddend] + at.z, size * width));
  for (int i = 0; i < width; ++i) copy_addend(b, p, advanced(at, across, i));
}

// The start of the dense row that a later entry picks. The processor cannot foresee which that is.
SB_INLINE void prefetch_row(const Buffers& b, const Reduction& p, const Offsets& at, i64 entry,
                            int width) {
  constexpr int kLine = 64, kMostBytes = 8 * kLine;
  const int type = int(p.index_type), size = size_of(int(p.y_type));
  if (entry >= p.length || p.axes[0].stride.y != size) return;
  const i64 row = load_index(type, b.in[kIndices] + entry * size_of(type));
  if (u64(row) >= u64(p.run.extent)) return;
  for (int byte = 0; byte < lesser(width * size, kMostBytes); byte += kLine)
    __builtin_prefetch(b.in[kY] + at.y + row * p.run.stride.y + byte);
}

// Many dense columns: each stored entry scales a stretch of one dense row.
template <class Real>
void scale_rows(const Buffers& b, const Reduction& p, const Offsets& at, int width,
                ExactQueue& queue) {
  const Offsets& across = p.axes[0].stride;
  const Range entries = row_entries<kAny>(b, p, at);
  if (p.keeps_empty && entries.size() == 0) return copy_addends(b, p, at, width);
  const int x_type = int(p.x_type), index_type = int(p.index_type);
  Tally<Reals, kProducts> tallies[kTile / kLanes];
  Stage<Real, kTile> stage;
  for (int v = 0; v * kLanes < width; ++v) tallies[v] = {};
  for (i64 k = entries.begin; k < entries.end; ++k) {
    const i64 row =
        checked_index(b, index_type, b.in[kIndices] + k * size_of(index_type), p.run.extent, false);
    if (row < 0) continue;
    prefetch_row(b, p, at, k + kEntriesAhead, width);
    const Reals x =
        splat<Reals>(p.terms == kValues ? 1 : load_double(x_type, b.in[kX] + k * size_of(x_type)));
    const char* y = stage(p.y_type, b.in[kY] + at.y + row * p.run.stride.y, across.y, width);
    for (int v = 0; v * kLanes < width; ++v) {
      const Reals ys = load_reals<Real>(y, v);
      tallies[v].add<sizeof(Real) == 8, kCareful, 1>(&x, &ys);
    }
  }
  store_tile(b, p, at, tallies, width, queue);
}

inline void rows_by_tile(const Buffers& b, const Rows& p, i64 task) {
  const Range rows = rows_of_task(b, p, task);
  const i64 tiles = Tile::count(p, p.outputs / p.axes[p.kept_rank - 1].extent);
  ExactQueue queue(b, p);
  for (i64 index = rows.begin * tiles; index < rows.end * tiles; ++index) {
    const Tile tile(p, index);
    (is_narrow(p) ? scale_rows<float> : scale_rows<double>)(b, p, p.locate_output(tile.first),
                                                            tile.width, queue);
  }
}

}  // namespace sb
