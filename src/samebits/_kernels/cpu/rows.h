// The fast pass of sparse products. The kept axes are the dense operand's columns, then the rows.
#pragma once

#include "cpu/reduce.h"

namespace sb {

// The rows of one task. Tasks get equal shares of entries plus rows.
inline Range rows_of_task(const Buffers& b, const Reduction& p, i64 task) {
  const i64 rows = p.axes[p.kept_rank - 1].extent;
  const int type = int(p.index_type);
  const auto boundary = [&](i64 index) {
    const u64 target = index * ceil_div(p.length + rows, p.splits);
    Range left = {0, index == 0 ? 0 : rows};
    while (index < p.splits && left.size() > 0) {
      const i64 row = left.begin + left.size() / 2;
      const bool before =
          u64(load_index(type, b.in[kPointers] + row * size_of(type))) + row < target;
      left = before ? Range{row + 1, left.end} : Range{left.begin, row};
    }
    return left.end;
  };
  return {boundary(task), boundary(task + 1)};
}

// One dense column. A block's entries are first gathered in one tight loop, which keeps many cache
// misses in flight; then short rows are summed one to a lane, and long rows along their entries.
class ColumnProduct {
 public:
  ColumnProduct(const Buffers& b, const Reduction& p, ExactQueue& queue)
      : b_(b), p_(p), queue_(queue), stride_(p.axes[p.kept_rank - 1].stride) {}

  template <int Index>
  void run(Offsets at, i64 rows) {
    while (rows > 0) {
      const Range first = row_entries<Index>(b_, p_, at);
      int count = 1;
      if (first.size() > kEntries) {
        sum_long_row<Index>(at, first);
      } else {
        start_[0] = 0, start_[1] = int(first.size());
        int longest = start_[1];
        for (; count < lesser<i64>(rows, kRows); ++count) {
          const Range row = row_entries<Index>(b_, p_, {at.x + count * size_of(Index), 0, 0, 0});
          if (row.begin != first.begin + start_[count] || row.end - first.begin > kEntries) break;
          start_[count + 1] = int(row.end - first.begin);
          longest = greater(longest, int(row.size()));
        }
        for (int i = 1; i < kLanes; ++i) start_[count + 1 + i] = start_[count];
        start_[count + 1] = start_[count];
        gather<Index>(at.y, first.begin, start_[count], longest + kLanes);
        is_narrow(p_) ? sum_block<false>(at, count) : sum_block<true>(at, count);
      }
      at = advanced(at, stride_, count), rows -= count;
    }
  }

 private:
  static constexpr int kEntries = 1024, kRows = 256, kAlwaysShort = 12;

  // Lanes read past the end of their row, so `padding` zeros follow the entries.
  template <int Index>
  SB_COLD void gather(i64 y_offset, i64 begin, int count, int padding) {
    const char* indices = b_.in[kIndices] + begin * size_of(Index);
    const char* y = b_.in[kY] + y_offset;
    const u64 extent = p_.run.extent;
    const i64 stride = p_.run.stride.y;
    with_type(p_.y_type, [&](auto fixed) {
      const int type = type_or<decltype(fixed)::value>(p_.y_type);
      _Pragma("GCC unroll 4") for (int i = 0; i < count; ++i) {
        const i64 column = load_index(Index, indices + i * size_of(Index));
        if (__builtin_expect(u64(column) < extent, 1)) {
          y_[i] = load_double(type, y + column * stride);
        } else {
          y_[i] = 0, *b_.fault = kBadIndex;
        }
      }
    });
    const int type = int(p_.x_type);
    if (p_.terms == kValues) {
      for (int i = 0; i < count; ++i) x_[i] = 1;
    } else {
      convert(x_, type, b_.in[kX] + begin * size_of(type), size_of(type), count);
    }
    for (int i = count; i < count + padding; ++i) x_[i] = y_[i] = 0;
  }

  template <bool Wide>
  SB_INLINE static void add_masked(Tally<Reals, kProducts>& tally, Reals x, Reals y, Mask keep) {
    x = real_of(bits_of(x) & keep), y = real_of(bits_of(y) & keep);
    tally.add<Wide, kCareful, 1>(&x, &y);
  }

  template <bool Wide>
  SB_COLD Tally<double, kProducts> sum_along(int begin, int count) {
    const char* x = reinterpret_cast<const char*>(x_ + begin);
    const char* y = reinterpret_cast<const char*>(y_ + begin);
    Reals left = from_lanes([&](int i) { return double(count - i); });
    Tally<Reals, kProducts> tally{};
    for (int v = 0; v * kLanes < count; ++v, left -= kLanes) {
      add_masked<Wide>(tally, load_reals<double>(x, v), load_reals<double>(y, v), left > 0);
    }
    return merge_lanes(tally);
  }

  template <int Index>
  void sum_long_row(const Offsets& at, Range entries) {
    Tally<double, kProducts> tally{};
    for (i64 i = 0; i * kEntries < entries.size(); ++i) {
      const Range block = entries.piece(i, kEntries);
      gather<Index>(at.y, block.begin, int(block.size()), kLanes);
      tally.merge(sum_along<true>(0, int(block.size())));
    }
    if (!store_estimate(b_, p_, at, tally)) queue_.push(at);
  }

  template <bool Wide>
  SB_COLD void sum_block(const Offsets& at, int rows) {
    for (int row = 0; row < rows; row += kLanes) {
      const int* start = start_ + row;
      // A row far longer than its neighbours would leave their lanes idle.
      const int limit =
          kAlwaysShort + 2 * (start[kLanes] - start[0]) / kLanes / (kLanes > 2 ? 1 : 2);
      int steps = 0;
      u32 long_rows = 0;
      Reals left = from_lanes([&](int i) {
        const int length = start[i + 1] - start[i];
        long_rows |= u32(length > limit) << i;
        steps = greater(steps, length > limit ? 0 : length);
        return double(length > limit ? 0 : length);
      });
      Tally<Reals, kProducts> tally{};
      for (int step = 0; step < steps; ++step, left -= 1) {
        add_masked<Wide>(tally, from_lanes([&](int i) { return (x_ + step)[start[i]]; }),
                         from_lanes([&](int i) { return (y_ + step)[start[i]]; }), left > 0);
      }
      for (; long_rows != 0; long_rows &= long_rows - 1) {
        const int i = __builtin_ctz(long_rows);
        Estimate<Reals> sums = tally.sum[0];
        set_lane(sums, i, sum_along<Wide>(start[i], start[i + 1] - start[i]).sum[0]);
        tally.sum[0] = sums;
      }
      store_estimates(b_, p_, advanced(at, stride_, row), stride_, tally,
                      lesser(rows - row, kLanes), queue_);
    }
    // The queue finishes sparse rows at once, so these copies come last.
    for (int row = 0; p_.keeps_empty && row < rows; ++row) {
      if (start_[row] == start_[row + 1]) copy_addend(b_, p_, advanced(at, stride_, row));
    }
  }

  const Buffers& b_;
  const Reduction& p_;
  ExactQueue& queue_;
  const Offsets stride_;
  int start_[kRows + kLanes + 1];
  alignas(64) double x_[2 * kEntries + kLanes], y_[2 * kEntries + kLanes];
};

inline void rows_by_column(const Buffers& b, const Reduction& p, i64 task) {
  const Range rows = rows_of_task(b, p, task);
  const i64 columns = p.outputs / p.axes[p.kept_rank - 1].extent;
  ExactQueue queue(b, p);
  ColumnProduct product(b, p, queue);
  for (i64 column = 0; column < columns; ++column) {
    const Offsets at = p.locate_output(rows.begin * columns + column);
    p.index_type == kInt32 ? product.run<kInt32>(at, rows.size())
                           : product.run<kInt64>(at, rows.size());
  }
}

// Many dense columns: each stored entry scales a stretch of one dense row.
template <class Real>
void scale_rows(const Buffers& b, const Reduction& p, const Offsets& at, int width,
                ExactQueue& queue) {
  const Offsets& across = p.axes[0].stride;
  const Range entries = row_entries<kAny>(b, p, at);
  if (p.keeps_empty && entries.size() == 0) {
    for (int i = 0; i < width; ++i) copy_addend(b, p, advanced(at, across, i));
    return;
  }
  const int x_type = int(p.x_type), index_type = int(p.index_type);
  Tally<Reals, kProducts> tallies[kTile / kLanes];
  Stage<Real, kTile> stage;
  for (int v = 0; v * kLanes < width; ++v) tallies[v] = {};
  for (i64 k = entries.begin; k < entries.end; ++k) {
    const i64 row = checked_index(b, index_type, b.in[kIndices] + k * size_of(index_type),
                                  p.run.extent, false);
    if (row < 0) continue;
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

inline void rows_by_tile(const Buffers& b, const Reduction& p, i64 task) {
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
