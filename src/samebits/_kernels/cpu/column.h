// A sparse matrix times one dense column. A block's products are formed first, in tight loops that
// keep many cache misses in flight. Then short rows are summed one to a lane, and long rows along
// their entries.
#pragma once

#include "cpu/reduce.h"

namespace sb {

template <int Index, bool Wide>
class ColumnProduct {
 public:
  ColumnProduct(const Buffers& b, const Reduction& p)
      : b_(b), p_(p), queue_(b, p), stride_(p.axes[p.kept_rank - 1].stride) {}

  void run(Offsets at, i64 rows) {
    while (rows > 0) {
      const Range first = row_entries<Index>(b_, p_, at);
      int count = 1;
      if (first.size() > kEntries) {
        sum_long_row(at, first);
      } else {
        count = find_rows(at, first, rows);
        multiply(at.y, first.begin, start_[count]);
        sum_block(at, count);
      }
      at = advanced(at, stride_, count), rows -= count;
    }
  }

 private:
  static constexpr int kEntries = 512, kRows = 256, kAlwaysShort = 12;
  // Two vectors of rows at once, because one step is a long chain of dependent additions.
  static constexpr int kVectors = 2, kGroup = kVectors * kLanes;

  // Fills start_ for the rows that fit in a block beside the first, and says how many they are.
  // It stops before a bad pointer and before the last row, which row_entries then checks.
  SB_INLINE int find_rows(const Offsets& at, Range first, i64 rows) {
    const char* pointers = b_.in[kPointers] + at.x;
    const i64 before_last = p_.axes[p_.kept_rank - 1].extent - 1 - at.x / size_of(Index);
    const int most = int(lesser<i64>(lesser(rows, before_last), kRows));
    const u64 room = lesser<i64>(p_.length - first.begin, kEntries);
    u64 end = first.size();
    int count = 1;
    start_[0] = 0, start_[1] = int(end);
    for (; count < most; ++count) {
      const u64 next =
          u64(load_index(Index, pointers + (count + 1) * size_of(Index))) - first.begin;
      if (next < end || next > room) break;
      start_[count + 1] = int(end = next);
    }
    if (count > kGroup) count -= count % kGroup;
    for (int i = 1; i < kGroup; ++i) start_[count + i] = start_[count];
    return count;
  }

  SB_COLD void multiply(i64 y_offset, i64 begin, int count) {
    const int x_type = int(p_.x_type);
    const char* indices = b_.in[kIndices] + begin * size_of(Index);
    const char* values = b_.in[kX] + begin * size_of(x_type);
    const char* y = b_.in[kY] + y_offset;
    const u64 extent = p_.run.extent;
    const i64 stride = p_.run.stride.y;
    with_type(p_.y_type, [&](auto fixed) {
      const int type = type_or<decltype(fixed)::value>(p_.y_type);
      _Pragma("GCC unroll 4") for (int i = 0; i < count; ++i) {
        const i64 column = load_index(Index, indices + i * size_of(Index));
        if (__builtin_expect(u64(column) < extent, 1)) {
          products_[i] = load_double(type, y + column * stride);
        } else {
          products_[i] = 0, set_flag(b_.fault, kBadIndex);
        }
      }
    });
    next_indices_ = indices + count * size_of(Index),
    next_values_ = values + count * size_of(x_type);
    loss_ = 0;
    if (p_.terms == kValues) return;
    const int padded = (count + kLanes - 1) / kLanes * kLanes;
    for (int i = count; i < padded; ++i) products_[i] = 0;
    const int whole = count - count % kLanes;
    Reals loss = scale(0, stage_(x_type, values, size_of(x_type), whole), whole);
    if (whole < count) {
      loss += scale(
          whole, stage_(x_type, values + whole * size_of(x_type), size_of(x_type), count - whole),
          kLanes);
    }
    if (lanes_of(loss != 0) != 0) loss_ = kEntries * kUnderflowLoss;
  }

  SB_INLINE Reals scale(int first, const char* factors, int count) {
    Reals loss{};
    for (int i = 0; i < count; i += kLanes) {
      char* product_at = reinterpret_cast<char*>(products_ + first + i);
      const Reals x = load_reals<double>(factors, i / kLanes), y = read<Reals>(product_at);
      const Reals product = x * y;
      write(product_at, product);
      if constexpr (Wide) {
        write(reinterpret_cast<char*>(errors_ + first + i), product_error(x, y, product));
        loss = real_of(bits_of(loss) | bits_of(underflow_loss(x, y, product)));
      }
    }
    return loss;
  }

  // Lanes read past the end of their row, and drop what they find there.
  template <class Load>
  SB_INLINE void add(Estimate<Reals>& sum, Mask keep, Load load) {
    const auto kept = [&](const double* from) { return real_of(bits_of(load(from)) & keep); };
    if constexpr (Wide) return sum.add_pair(kept(products_), kept(errors_));
    sum.add(kept(products_));
  }

  SB_COLD Tally<double, kProducts> sum_along(int begin, int count) {
    const Mask lane = __builtin_convertvector(from_lanes([](int i) { return double(i); }), Mask);
    const Estimate<Reals> zero = {Reals{}, Reals{}, Reals{}};
    Tally<Reals, kProducts> tallies[kVectors] = {{{zero}}, {{zero}}};
    for (int done = 0; done < count; done += kGroup) {
      prefetch_next<kGroup>(begin + done);
      SB_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int first = done + v * kLanes;
        add(tallies[v].sum[0], lane < count - first, [&](const double* from) {
          return read<Reals>(reinterpret_cast<const char*>(from + begin + first));
        });
      }
    }
    for (int v = 1; v < kVectors; ++v) tallies[0].merge(tallies[v]);
    Tally<double, kProducts> total = merge_lanes(tallies[0]);
    total.sum[0].slack += loss_;
    return total;
  }

  void sum_long_row(const Offsets& at, Range entries) {
    Tally<double, kProducts> tally{};
    for (i64 i = 0; i * kEntries < entries.size(); ++i) {
      const Range block = entries.piece(i, kEntries);
      multiply(at.y, block.begin, int(block.size()));
      tally.merge(sum_along(0, int(block.size())));
    }
    if (!store_estimate(b_, p_, at, tally)) queue_.push(at);
  }

  SB_COLD Estimate<Reals> with_long_rows(Reals hi, Reals lo, Reals slack, const int* start,
                                         u32 lanes) {
    Estimate<Reals> sums = {hi, lo, slack};
    for (; lanes != 0; lanes &= lanes - 1) {
      const int i = __builtin_ctz(lanes);
      set_lane(sums, i, sum_along(start[i], start[i + 1] - start[i]).sum[0]);
    }
    return sums;
  }

  // One vector of rows, one to a lane.
  struct Lanes {
    const int* start;
    Mask length;
    u32 long_rows;  // these have their length set to zero
    Estimate<Reals> sum;

    SB_INLINE Lanes(const int* first, int limit) : start(first), sum{Reals{}, Reals{}, Reals{}} {
      length = load_integers(start + 1) - load_integers(start);
      long_rows = lanes_of(length > limit);
      length &= ~(length > limit);
    }
  };

  SB_COLD void sum_block(const Offsets& at, int rows) {
    for (int row = 0; row < rows; row += kGroup) {
      const int* start = start_ + row;
      // A row far longer than its neighbours would leave their lanes idle.
      const int limit = kAlwaysShort + (start[kGroup] - start[0]) * 3 / (2 * kGroup);
      Lanes first(start, limit), second(start + kLanes, limit);
      Mask step{};
      for (int k = 0; lanes_of((first.length > step) | (second.length > step)) != 0;
           ++k, step += 1) {
        prefetch_next<kGroup>(start[0] + k * kGroup);
        const auto add_step = [&](Lanes& lanes) {
          add(lanes.sum, lanes.length > step, [&](const double* from) {
            return from_lanes([&](int i) { return (from + k)[lanes.start[i]]; });
          });
        };
        add_step(first), add_step(second);
      }
      const auto finish = [&](const Lanes& lanes, int offset) __attribute__((always_inline)) {
        Estimate<Reals> sum = lanes.sum;
        if (loss_ != 0) sum.slack += lanes.length > 0 ? splat<Reals>(loss_) : Reals{};
        if (lanes.long_rows)
          sum = with_long_rows(sum.hi, sum.lo, sum.slack, lanes.start, lanes.long_rows);
        store_estimates<kProducts>(b_, p_, advanced(at, stride_, offset), stride_, {{sum}},
                                   lesser(rows - offset, kLanes), queue_);
      };
      finish(first, row);
      if (row + kLanes < rows) finish(second, row + kLanes);
    }
    // The queue finishes sparse rows at once, so these copies come last.
    for (int row = 0; p_.keeps_empty && row < rows; ++row) {
      if (start_[row] == start_[row + 1]) copy_addend(b_, p_, advanced(at, stride_, row));
    }
  }

  // Fetches entries of the next block while this one is being summed.
  template <int Count>
  SB_INLINE void prefetch_next(int entry) const {
    prefetch_ahead<Count * size_of(Index), 0>(next_indices_ + entry * size_of(Index));
    prefetch_ahead<Count*(Wide ? 8 : 4), 0>(next_values_ + entry * (Wide ? 8 : 4));
  }

  const Buffers& b_;
  const Reduction& p_;
  ExactQueue queue_;
  const Offsets stride_;
  const char *next_indices_ = nullptr, *next_values_ = nullptr;
  double loss_ = 0;  // covers every product of the block that underflowed
  int start_[kRows + kGroup + 1];
  Stage<double, kEntries> stage_;
  alignas(64) double products_[2 * kEntries + kGroup] = {},
                                              errors_[Wide ? 2 * kEntries + kGroup : 1] = {};
};

}  // namespace sb
