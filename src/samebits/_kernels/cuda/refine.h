// Finishes a fused tile: the rounding test, and then ever dearer means for what that leaves open.
#pragma once

#include "cuda/open_elements.h"

namespace sb {

template <int N>
class Refinement : OpenElements<N> {
  using Open = OpenElements<N>;
  using Open::b_, Open::p_, Open::r_, Open::tile_, Open::open_, Open::kept_;
  using Open::close_each, Open::locate, Open::pays;

 public:
  using Open::Open;

  SB_INLINE void run() {
    if (!r_.skips_fast_pass) {
      this->keep_totals();
      u32 overrated = 0, zeros = 0;
      close_each([&](int e) {
        overrated |= u32(this->is_overrated(e)) << e;
        zeros |= u32(magnitude(kept_[e]) <= this->size(e) * p_.error_factor) << e;
        return (r_.addend_type != kAny || !is_finite(kept_[e])) &&
               store_if_not_finite(b_, r_, locate(e), kept_[e]);
      });
      const auto test = [&](int e, double hi, double lo, double error) {
        return store(e, hi, lo, error);
      };
      if (pays(overrated & open_, 1)) this->bound_by_magnitudes(test);
      if (pays(open_, 3)) this->cut(zeros, test);
      this->sum_carefully(
          [&](int e, Estimate<double> sum) { return store(e, sum) && count_repair(r_); });
    }
    close_each([&](int e) { return store_exact_sum(b_, r_, locate(e)), true; });
  }

 private:
  SB_COLD bool store(int e, Estimate<double> sum) const {
    return store_estimate(b_, r_, locate(e), Tally<double, kProducts>{{sum}});
  }
  // Needs |exact - (hi + lo)| <= error.
  SB_INLINE bool store(int e, double hi, double lo, double error) const {
    if (r_.addend_type != kAny || r_.formula.type != SB_ELEMENT) return store(e, {hi, lo, error});
    Interval<double> sum = {hi + lo, error};
    if (error != 0 || lo != 0) sum.radius = add_scaled(error, magnitude(sum.middle), 0x1p-51);
    const Settled result = settle_interval(SB_ELEMENT, sum);
    store_bits(SB_ELEMENT, b_.out + locate(e).out, result.bits);
    return result.settled;
  }
};

template <int N>
SB_COLD void refine(const Buffers& b, const Fused& p, Tile<N> tile, u32 open) {
  Refinement<N>(b, p, tile, open).run();
}

// Returns this thread's open elements.
template <int N, int Type>
SB_INLINE u32 store_totals(const Buffers& b, const Fused& p, const Tile<N>& tile,
                           double exact_size) {
  const Reduction& r = p.reduction;
  const Seat seat;
  const int count = lesser(tile.many - 4 * seat.group, 4);
  if (count <= 0) return 0;
  Offsets at = advanced(advanced(tile.at, r.axes[0].stride, 4 * seat.group), r.axes[1].stride,
                        2 * N * seat.quarter + tile.warp);
  const Offsets step = advanced({}, r.axes[1].stride, tile.warps);
  const double exact_radius = exact_size * p.error_factor;
  double factors[4];
  SB_UNROLL
  for (int i = 0; i < 4; ++i) factors[i] = tile.many_norm(4 * seat.group + i) * p.error_factor;
  u32 open = 0;
  SB_NO_UNROLL
  for (int row = tile.warp; row < lesser(tile.few - 2 * N * seat.quarter, 2 * N);
       row += tile.warps) {
    const int line = 2 * N * seat.quarter + row;

    Interval<double> sums[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const double radius = factors[i] * tile.few_norm(line);
      sums[i] = {tile.own().totals[row][i][threadIdx.x % kWarp],
                 radius <= exact_radius ? 0 : radius};
    }
    if (tile.warps > 1) {
      SB_UNROLL
      for (int i = 0; i < 4; ++i) sums[i].middle = tile.total(row, i);
    }
    open |= store_four<Type>(b, r, at, sums, count) << 4 * row;
    at = advanced(at, step, 1);
  }
  return open;
}

// Needs the totals and the norms on the boards. `exact_size` is what publish returned.
template <int N>
SB_INLINE void finish_tile(const Buffers& b, const Fused& p, const Tile<N>& tile,
                           double exact_size) {
  const u32 open = p.reduction.formula.type == SB_ELEMENT
                       ? store_totals<N, SB_ELEMENT>(b, p, tile, exact_size)
                       : store_totals<N, kFloat32>(b, p, tile, exact_size);
  u32 any = open;
  if (tile.warps > 1) {
    tile.own().open[threadIdx.x % kWarp] = open;
    __syncthreads();
    SB_NO_UNROLL
    for (int w = 0; w < tile.warps; ++w) any |= tile.boards[w].open[threadIdx.x % kWarp];
  }
  if (__ballot_sync(kWholeWarp, any != 0) != 0) refine(b, p, tile, open);
}

}  // namespace sb
