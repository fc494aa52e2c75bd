// The fast pass of cumsum, for one element type (SB_ELEMENT): the totals of each line's splits,
// their prefix sums, and then every split from its start. Team = split * lines + line.
// Among so many prefixes some are exact ties, so every step takes the careful grade.
#include "cuda/tally.h"

namespace sb {

template <bool Narrow>
struct Slot {
  using Bits = u64;
};
template <>
struct Slot<true> {
  using Bits = u32;
};

// Narrow terms cannot overflow hi, which is their plain sum. So an infinity or NaN there is final.
SB_INLINE bool is_decided(const Estimate<double>& sum) {
  return !is_wide(SB_ELEMENT) && !is_finite(sum.hi);
}

SB_INLINE void renormalize(Estimate<double>& sum) {
  if (!is_decided(sum)) sum.renormalize();
}

SB_COLD u64 settle_or_mark(const Buffers& b, const Reduction& p, i64 line, Estimate<double> sum) {
  const Settled result = settle(type_or<SB_ELEMENT>(p.formula.type), sum);
  if (!result.settled) b.scratch<u8>(p.unsettled_at)[line] = 1;
  return result.bits;
}

// The bits of one prefix. If they are unsettled, the exact route redoes the line.
SB_INLINE u64 settle_prefix(const Buffers& b, const Reduction& p, i64 line,
                            const Estimate<double>& sum) {
  if constexpr (SB_ELEMENT == kFloat64) {
    const Rounded<double> quick = settle_float64(sum);
    if (quick.settled) return u64(bits_of(quick.value));
  } else if constexpr (SB_ELEMENT != kAny) {
    const double middle = sum.hi + sum.lo;
    if (is_clear_of_ties(SB_ELEMENT, sum, middle)) {
      return SB_ELEMENT == kFloat32 ? bit_cast<u32>(float(middle))
                                    : round_double(SB_ELEMENT, middle);
    }
    if (is_decided(sum)) {
      const FloatFormat format(SB_ELEMENT);
      return sum.hi != sum.hi ? format.nan() : format.infinity() | format.sign(sum.hi < 0);
    }
  }
  return settle_or_mark(b, p, line, sum);
}

struct Split {
  i64 line, length;
  Offsets at;
  Estimate<double> before;

  SB_INLINE Split(const Buffers& b, const Reduction& p, i64 team) {
    const i64 index = team / p.outputs;
    line = team - index * p.outputs;
    if (p.splits == 1) b.scratch<u8>(p.unsettled_at)[line] = 0;  // else start_splits did
    length = p.split(index).size();
    at = advanced(p.locate_output(line), p.run.stride, p.split(index).begin);
    before = index > 0 ? partial<kValues>(b, p, line, index).sum[0] : Estimate<double>{};
  }
};

SB_INLINE void scan_in_thread(const Buffers& b, const Reduction& p, Split split) {
  constexpr int kLoads = SB_ELEMENT == kAny ? 1 : 8;
  const int x_type = type_or<SB_ELEMENT>(p.x_type), type = type_or<SB_ELEMENT>(p.formula.type);
  const char* x = b.in[kX] + split.at.x;
  char* out = b.out + split.at.out;
  SB_NO_UNROLL
  for (i64 left = split.length; left > 0; left -= kLoads) {
    u64 bits[kLoads];
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      bits[i] = load_bits(x_type, x);
      if (i + 1 < left) x += p.run.stride.x;
    }
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i, out += p.run.stride.out) {
      split.before.add(to_double(x_type, bits[i]));
      if (i < left) store_bits(type, out, settle_prefix(b, p, split.line, split.before));
    }
    renormalize(split.before);
  }
}

constexpr int kMaxShare = 15;

// Calls visit(i) for each element i * 32 + lane below `count`; for a full tile, without any test.
template <class Visit>
SB_INLINE void for_each_in_tile(int count, int lane, Visit visit) {
  if (count == kWarp * kMaxShare) {
    SB_UNROLL
    for (int i = 0; i < kMaxShare; ++i) visit(i);
  } else {
    SB_UNROLL
    for (int i = 0; i < kMaxShare; ++i) {
      if (i * kWarp + lane < count) visit(i);
    }
  }
}

// A warp moves 32 * share elements through shared memory, so that global accesses coalesce and each
// lane still scans consecutive elements. An odd share keeps the lanes in different banks.
SB_INLINE void scan_in_warp(const Buffers& b, const Reduction& p, Split split, int lane) {
  using Bits = Slot<!is_wide(SB_ELEMENT)>::Bits;
  __shared__ Bits tiles[kSmallBlock / kWarp][kWarp * kMaxShare];
  Bits* tile = tiles[threadIdx.x / kWarp];
  const int x_type = type_or<SB_ELEMENT>(p.x_type), type = type_or<SB_ELEMENT>(p.formula.type);
  const i64 x_step = kWarp * p.run.stride.x, out_step = kWarp * p.run.stride.out;
  const Offsets first = advanced(split.at, p.run.stride, lane);
  const char* x = b.in[kX] + first.x;
  char* out = b.out + first.out;
  SB_NO_UNROLL
  for (i64 left = split.length; left > 0; left -= kWarp * kMaxShare) {
    const int count = int(lesser<i64>(left, kWarp * kMaxShare));
    const int share = (count + kWarp - 1) / kWarp | 1;
    Bits loaded[kMaxShare];
    SB_UNROLL
    for (int i = 0; i < kMaxShare; ++i) loaded[i] = 0;
    for_each_in_tile(count, lane,
                     [&](int i) { loaded[i] = Bits(load_bits(x_type, x + i * x_step)); });
    x += kMaxShare * x_step;
    SB_UNROLL
    for (int i = 0; i < kMaxShare; ++i) tile[i * kWarp + lane] = loaded[i];
    __syncwarp();

    Bits* mine = tile + lane * share;
    Estimate<double> up_to = lane == 0 ? split.before : Estimate<double>{};
    _Pragma("unroll 5") for (int i = 0; i < share; ++i) up_to.add(to_double(x_type, mine[i]));
    SB_UNROLL
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const auto below =
          moved(up_to, [&](double v) { return __shfl_up_sync(kWholeWarp, v, distance); });
      if (lane >= distance) up_to.merge(below);
    }
    Estimate<double> sum = moved(up_to, [](double v) { return __shfl_up_sync(kWholeWarp, v, 1); });
    if (lane == 0) sum = split.before;
    split.before = moved(up_to, [](double v) { return __shfl_sync(kWholeWarp, v, kWarp - 1); });
    renormalize(split.before);
    _Pragma("unroll 5") for (int i = 0; i < share; ++i) {
      sum.add(to_double(x_type, mine[i]));
      mine[i] = Bits(settle_prefix(b, p, split.line, sum));
    }
    __syncwarp();

    for_each_in_tile(count, lane,
                     [&](int i) { store_bits(type, out + i * out_step, tile[i * kWarp + lane]); });
    out += kMaxShare * out_step;
    __syncwarp();
  }
}

}  // namespace sb

SB_KERNEL(total_splits, Reduction, sb::kBlock, 4) {
  using namespace sb;
  tally_splits<SB_ELEMENT, kValues, kCareful>(
      b, p, [&](i64 line, i64 split, Tally<double, kValues> total) {
        renormalize(total.sum[0]);
        partial<kValues>(b, p, line, split) = total;
      });
}

SB_KERNEL(start_splits, Reduction, sb::kBlock) {
  using namespace sb;
  using Total = Tally<double, kValues>;
  const Team team(p);
  if (team.index >= p.outputs) return;
  b.scratch<u8>(p.unsettled_at)[team.index] = 0;
  exclusive_scan(&partial<kValues>(b, p, team.index, 0), 1, p.splits, team.lane,
                 [](Total& sum, const Total& more) { sum.merge(more); });
}

SB_KERNEL(scan_across, Reduction, sb::kSmallBlock) {
  using namespace sb;
  if (thread_index() < p.outputs * p.splits) scan_in_thread(b, p, Split(b, p, thread_index()));
}

SB_KERNEL(scan_along, Reduction, sb::kSmallBlock) {
  using namespace sb;
  const Team team(p);
  if (team.index < p.outputs * p.splits)
    scan_in_warp(b, p, Split(b, p, team.index), team.lane.index);
}
