// The fast pass of cumsum. Each vector lane scans one split of one line, from the estimate of all
// that comes before it; item = split * lines + line.
#pragma once

#include "cpu/reduce.h"
#include "jobs/exact_scan.h"

namespace sb {

constexpr int kScanGroup = 16;  // items that are scanned side by side

// Turns the totals of a line's splits into their starts.
SB_INLINE void start_splits(const Buffers& b, const Reduction& p, i64 line) {
  Tally<double, kValues> before{};
  for (i64 split = 0; split < p.splits; ++split) {
    const Tally<double, kValues> total = partial<kValues>(b, p, line, split);
    partial<kValues>(b, p, line, split) = before;
    merge_deciding(before, total);
  }
}

// The same for the exact totals of its pieces.
SB_INLINE void start_pieces(const Buffers& b, const ExactScan& p, i64 line) {
  if (!is_unsettled(b, p, line)) return;
  i64 before[kMaxWords] = {};
  for (i64 piece = 0; piece < pieces_of_line(p); ++piece) {
    i64* words = piece_words(b, p, piece * p.outputs + line);
    for (int i = 0; i < p.window.words; ++i) {
      const i64 total = words[i];
      words[i] = before[i], before[i] += total;
    }
  }
}

class ScanGroup {
 public:
  static constexpr int kItems = kScanGroup, kSteps = 64;

  ScanGroup(const Buffers& b, const Reduction& p, Range items)
      : b_(b), p_(p), count_(int(items.size())) {
    for (int i = 0; i < count_; ++i) {
      const i64 split = (items.begin + i) / p.outputs, line = (items.begin + i) % p.outputs;
      const Range range = p.split(split);
      items_[i] = {advanced(p.locate_output(line), p.run.stride, range.begin), range.size(), line};
      if (split == 0) continue;
      const Estimate<double> start = partial<kValues>(b, p, line, split).sum[0];
      specials_[i / kLanes][i % kLanes] = specials_of(start);
      if (!(start.slack < 0)) set_lane(sums_[i / kLanes], i % kLanes, start);
    }
  }

  void run() {
    // Only a line's last split is shorter, so the first item is the longest.
    for (i64 done = 0; done < items_[0].length && failed_ != (1u << count_) - 1; done += kSteps) {
      const int steps = int(lesser<i64>(items_[0].length - done, kSteps));
      for (int step = 0; step < steps; ++step) {
        for (int i = 0; i < kItems; ++i) tile_[step][i] = 0;
      }
      with_float_type(int(p_.x_type), [&](auto fixed) {
        const int type = type_or<decltype(fixed)::value>(p_.x_type);
        const char* x = b_.in[kX];
        for_each_cell(done, steps,
                      [=](double& cell, const Offsets& at) { cell = load_double(type, x + at.x); });
      });
      with_type(p_.formula.type, [&](auto fixed) {
        const int type = type_or<decltype(fixed)::value>(p_.formula.type);
        char* out = b_.out;
        bool any_special = false;
        for (int v = 0; v * kLanes < count_; ++v) {
          const bool special = set_specials_aside(v, steps);
          scan_lanes(type, v, steps);
          if (special) put_specials_back(v, steps);
          any_special |= special;
        }
        if (any_special && type == kFloat16) {  // whose NaN encode would make an infinity
          return for_each_cell(done, steps, [=](double& cell, const Offsets& at) {
            store_bits(kFloat16, out + at.out,
                       cell != cell ? FloatFormat(kFloat16).nan() : encode(kFloat16, cell));
          });
        }
        for_each_cell(done, steps, [=](double& cell, const Offsets& at) {
          store_bits(type, out + at.out, encode(type, cell));
        });
      });
    }
    for (int i = 0; i < count_; ++i) {
      if (failed_ >> i & 1) set_flag(b_.scratch<u8>(p_.unsettled_at) + items_[i].line, 1);
    }
  }

 private:
  struct Item {
    Offsets at;
    i64 length, line;
  };

  // Walks the tile in the order of memory.
  template <class Visit>
  SB_INLINE void for_each_cell(i64 done, int steps, Visit visit) {
    const Offsets stride = p_.run.stride;
    if (!p_.along && items_[count_ - 1].length == items_[0].length) {
      for (int step = 0; step < steps; ++step) {
        for (int i = 0; i < count_; ++i)
          visit(tile_[step][i], advanced(items_[i].at, stride, done + step));
      }
      return;
    }
    for (int i = 0; i < count_; ++i) {
      const Offsets at = advanced(items_[i].at, stride, done);
      const i64 left = lesser<i64>(items_[i].length - done, steps);
      for (int step = 0; step < left; ++step) visit(tile_[step][i], advanced(at, stride, step));
    }
  }

  SB_INLINE Reals& cells_at(int step, int v) {
    return *reinterpret_cast<Reals*>(&tile_[step][v * kLanes]);
  }

  // From a line's first special term on, those terms alone give its prefixes. They are kept apart,
  // and the scan goes on over zeros. False if there are none.
  SB_INLINE bool set_specials_aside(int v, int steps) {
    Mask any = is_special(specials_[v]);
    for (int step = 0; step < steps; ++step) any |= is_special(cells_at(step, v));
    if (lanes_of(any) == 0 || !may_have_specials(p_)) return false;
    Reals specials = specials_[v];
    for (int step = 0; step < steps; ++step) {
      Reals& cells = cells_at(step, v);
      aside_[step] = specials += special_term<kValues>(cells, cells);
      cells = specials != 0 ? Reals{} : cells;
    }
    specials_[v] = specials;
    return true;
  }

  // Inlined, because GCC 12 takes this loop for one without effect, and drops a call of it.
  SB_INLINE void put_specials_back(int v, int steps) {
    for (int step = 0; step < steps; ++step) {
      Reals& cells = cells_at(step, v);
      cells = aside_[step] != 0 ? special_result(p_.formula, aside_[step]) : cells;
    }
  }

  SB_INLINE void scan_lanes(int type, int v, int steps) {
    Estimate<Reals> sum = sums_[v];
    for (int step = 0; step < steps; ++step) {
      double* cells = &tile_[step][v * kLanes];
      sum.add(load_reals<double>(reinterpret_cast<char*>(cells), 0));
      // Storing a float32 rounds it, so the cheaper test will do there.
      const Reals middle = sum.hi + sum.lo;
      const Rounded<Reals> quick = type == kFloat32
                                       ? Rounded<Reals>{middle, is_clear_of_ties(type, sum, middle)}
                                       : settle_quickly(type, sum);
      write(reinterpret_cast<char*>(cells), quick.value);
      const u32 unsettled = ~lanes_of(quick.settled) & kAllLanes;
      if (__builtin_expect(unsettled != 0, 0)) try_closely(sum, v, unsettled, cells);
    }
    sum.renormalize();
    sums_[v] = sum;
  }

  SB_COLD void try_closely(Estimate<Reals> sum, int v, u32 lanes, double* cells) {
    const int type = int(p_.formula.type);
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes), item = v * kLanes + lane;
      const Settled one =
          failed_ >> item & 1 ? Settled{} : settle_closely(type, lane_of(sum, lane));
      const double value = to_double(is_float(type) ? type : kInt64, one.bits);
      const bool usable = one.settled && value == value;
      cells[lane] = usable ? value : 0;
      failed_ |= u32(!usable) << item;
    }
  }

  const Buffers& b_;
  const Reduction& p_;
  const int count_;
  u32 failed_ = 0;
  Item items_[kItems];
  Estimate<Reals> sums_[kItems / kLanes] = {};
  Reals specials_[kItems / kLanes] = {}, aside_[kSteps];
  alignas(64) double tile_[kSteps][kItems];
};

// A task is p.share items.
void scan(const Buffers& b, const Reduction& p, i64 task) {
  const Range items = Range{0, p.outputs * p.splits}.piece(task, p.share);
  for (i64 i = 0; i * ScanGroup::kItems < items.size(); ++i) {
    ScanGroup(b, p, items.piece(i, ScanGroup::kItems)).run();
  }
}

}  // namespace sb
