// Finishes the elements of a fused tile that its first sweep leaves *open*, by ever dearer means.
// The whole team takes each step. Bit 4 r + i of a thread's mask stands for Tile::total(r, i).
#pragma once

#include "cuda/sweep.h"

namespace sb {

constexpr int kNarrowWords = 32;  // hold any exact sum of narrow floats and their products

template <int N>
class Refinement {
 public:
  SB_INLINE Refinement(const Buffers& b, const Fused& p, const Tile<N>& tile, u32 open)
      : b_(b), p_(p), r_(p.reduction), tile_(tile), open_(open) {}

  SB_INLINE void run() {
    if (!r_.skips_fast_pass) {
      keep_totals();
      u32 overrated = 0;  // by the product of their norms
      close_each([&](int e) {
        overrated |= u32(!(magnitude(kept_[e]) > size(e) * 0x1p-40) || size(e) < 0x1p-55) << e;
        return (r_.addend_type != kAny || !is_finite(kept_[e])) &&
               store_if_not_finite(b_, r_, locate(e), kept_[e]);
      });
      if (pays(overrated & open_, 1)) bound_by_magnitudes();
      if (pays(open_, 3)) cut();
      sum_carefully();
    }
    if (open_ != 0) sum_exactly();
  }

 private:
  SB_INLINE static int many_line(int e, int lane) { return lane / 4 * 4 + e % 4; }
  SB_INLINE static int few_line(int e, int lane) { return lane % 4 * 2 * N + e / 4; }
  SB_INLINE Offsets locate(int e, int lane = threadIdx.x % kWarp) const {
    return advanced(advanced(tile_.at, r_.axes[0].stride, many_line(e, lane)), r_.axes[1].stride,
                    few_line(e, lane));
  }
  SB_INLINE double total(int e) const { return tile_.total(e / 4, e % 4); }

  SB_INLINE double size(int e) const {
    const int lane = threadIdx.x % kWarp;
    return tile_.many_norm(many_line(e, lane)) * tile_.few_norm(few_line(e, lane));
  }

  template <class Store>
  SB_INLINE void close_each(Store store) {
    SB_NO_UNROLL
    for (u32 left = open_; left != 0; left &= left - 1) {
      if (store(__ffs(left) - 1)) open_ ^= left & (0 - left);
    }
  }
  SB_INLINE void keep_totals() {
    close_each([&](int e) { return kept_[e] = total(e), false; });
  }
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
  SB_INLINE void show(u32 mask) const {
    tile_.sync();
    tile_.own().open[threadIdx.x % kWarp] = mask;
    tile_.sync();
  }

  // Whether further sweeps cost less than summing these elements one by one.
  SB_INLINE bool pays(u32 mask, int sweeps) const {
    constexpr int kElementsPerSweep = 16, kOverheadTerms = 512;
    show(mask);
    int count = 0;
    for (int w = 0; w < tile_.warps; ++w)
      count += __popc(tile_.boards[w].open[threadIdx.x % kWarp]);
    for (int distance = 1; distance < kWarp; distance *= 2)
      count += __shfl_xor_sync(kWholeWarp, count, distance);
    return count * (r_.length + kOverheadTerms) > sweeps * kElementsPerSweep * r_.length;
  }

  // Proves the zeros of triangular and sparse operands, and serves where squares leave float32's
  // range.
  SB_INLINE void bound_by_magnitudes() {
    sweep_magnitudes(b_, p_, tile_);
    close_each([&](int e) { return store(e, kept_[e], 0, total(e) * p_.error_factor); });
  }

  // Slices multiply exactly, and a remainder's norm is at most 2^-26 sqrt(K) of its line's.
  SB_INLINE void cut() {
    sweep_parts(b_, p_, tile_, kSlice, kSlice, false);
    keep_totals();
    sweep_parts(b_, p_, tile_, kSlice, kRemainder, false);
    sweep_parts(b_, p_, tile_, kRemainder, kWhole, true);
    const double factor = p_.error_factor * root(double(r_.length)) * 0x1p-25;
    close_each([&](int e) { return store(e, kept_[e], total(e), size(e) * factor); });
  }

  SB_INLINE void sum_carefully() {
    const int lane = threadIdx.x % kWarp;
    show(open_);
    SB_NO_UNROLL
    for (int w = 0; w < tile_.warps; ++w) {
      const u32* masks = tile_.boards[w].open;
      SB_NO_UNROLL
      for (u32 lanes = __ballot_sync(kWholeWarp, masks[lane] != 0); lanes != 0;
           lanes &= lanes - 1) {
        const int owner = __ffs(lanes) - 1;
        SB_NO_UNROLL
        for (u32 left = masks[owner]; left != 0; left &= left - 1) {
          const int e = __ffs(left) - 1;
          const Estimate<double> sum = sum_as_team(locate(e, owner));
          if (w == tile_.warp && owner == lane && store(e, sum) && count_repair(r_))
            open_ ^= 1u << e;
        }
      }
    }
  }

  SB_INLINE Estimate<double> sum_as_team(const Offsets& at) const {
    const int lane = threadIdx.x % kWarp;
    Tally<double, kProducts> tally{};
    read_dense<SB_ELEMENT, 16, 2>(
        b_, r_, true, at, {0, r_.length}, {tile_.warp * kWarp + lane, tile_.warps * kWarp},
        [&](const auto& batch) {
          SB_UNROLL
          for (int i = 0; i < batch.size; ++i)
            tally.sum[0].add(double(widen(u32(batch.x[i]))) * widen(u32(batch.y[i])));
        });
    merge_in_warp(tally, kWarp);
    if (tile_.warps == 1) return tally.sum[0];
    __syncthreads();
    if (lane == 0) tile_.own().tally = tally;
    __syncthreads();
    tally = tile_.boards[lane % tile_.warps].tally;
    merge_in_warp(tally, tile_.warps);
    return tally.sum[0];
  }

  SB_COLD void sum_exactly() {
    i64 words[kNarrowWords] = {};
    close_each([&](int e) {
      ExactTally tally(r_, words, 1);
      deposit_terms<SB_ELEMENT, kProducts, 1>(b_, r_, locate(e), {0, r_.length}, {0, 1}, tally.sum,
                                              tally.squares);
      store_exact(b_, r_, locate(e), tally);
      return true;
    });
  }

  const Buffers& b_;
  const Fused& p_;
  const Reduction& r_;
  const Tile<N> tile_;
  u32 open_;
  double kept_[8 * N];
};

template <int N>
SB_COLD void refine(const Buffers& b, const Fused& p, Tile<N> tile, u32 open) {
  Refinement<N>(b, p, tile, open).run();
}

}  // namespace sb
