// The elements of a fused tile that its first sweep leaves *open*, and closer ways to sum them.
// The whole team takes each step. Bit 4 r + i of a thread's mask stands for Tile::total(r, i).
#pragma once

#include "cuda/one_element.h"
#include "cuda/sweep.h"

namespace sb {

template <int N>
struct OpenElements {
  const Buffers& b_;
  const Fused& p_;
  const Reduction& r_;
  const Tile<N> tile_;
  u32 open_;
  double kept_[8 * N];

  SB_INLINE OpenElements(const Buffers& b, const Fused& p, const Tile<N>& tile, u32 open)
      : b_(b), p_(p), r_(p.reduction), tile_(tile), open_(open) {}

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
  // Whether a sweep of magnitudes is likely to help: the total looks exact, or the product of the
  // norms may be far above the sum of the terms' magnitudes.
  SB_INLINE bool is_overrated(int e) const {
    return bits_of(kept_[e]) % (1 << 24) == 0 || !(magnitude(kept_[e]) > size(e) * 0x1p-40) ||
           size(e) < 0x1p-55;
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
    return i64(count) * (tile_.length + kOverheadTerms) >
           i64(sweeps) * kElementsPerSweep * tile_.length;
  }

  // Proves ties, and the zeros of triangular and sparse operands. It also serves where squares
  // leave float32's range. Calls store(element, hi, lo, error).
  template <class Store>
  SB_INLINE void bound_by_magnitudes(Store store) {
    const double exact_size = sweep_magnitudes(b_, p_, tile_);
    close_each([&](int e) {
      return store(e, kept_[e], 0, total(e) <= exact_size ? 0 : total(e) * p_.error_factor);
    });
  }

  // Slices multiply exactly, and a remainder's norm is at most 2^-26 sqrt(K) of its line's. Two
  // sweeps share their totals, so a term meets up to twice the usual roundings. No bound settles a
  // zero, so `zeros` names the elements that may be one. Calls store(element, hi, lo, error).
  template <class Store>
  SB_INLINE void cut(u32 zeros, Store store) {
    const Units units = sweep_parts(b_, p_, tile_, kSlice, kSlice, false, pays(zeros & open_, 1));
    const double root_length = root(double(tile_.length));
    u32 exact = 0;
    close_each([&](int e) {
      const int lane = threadIdx.x % kWarp;
      exact |= u32(root_length * tile_.many_norm(many_line(e, lane)) <= 0x1p51 * units.many &&
                   root_length * tile_.few_norm(few_line(e, lane)) <= 0x1p51 * units.few)
               << e;
      return kept_[e] = total(e), false;
    });
    // With the two remainders in a sweep of their own, every sum of such an element is exact.
    const bool apart = pays(zeros & exact, 1);
    sweep_parts(b_, p_, tile_, kSlice, kRemainder, false);
    sweep_parts(b_, p_, tile_, kRemainder, apart ? kSlice : kWhole, true);
    double middles[8 * N];
    if (apart) {
      close_each([&](int e) { return middles[e] = total(e), false; });
      sweep_parts(b_, p_, tile_, kRemainder, kRemainder, false);
    }
    const double factor = p_.error_factor * root_length * 0x1.01p-24;
    close_each([&](int e) {
      Estimate<double> sum = {kept_[e], total(e), 0};
      if (apart) sum.add(middles[e]), sum.renormalize();
      const bool is_exact = apart && (exact >> e & 1);
      return store(e, sum.hi, sum.lo, 2 * sum.slack + (is_exact ? 0 : size(e) * factor));
    });
  }

  // Sums each open element with two-sum; its owner then calls store(element, sum).
  template <class Store>
  SB_INLINE void sum_carefully(Store store) {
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
          if (w == tile_.warp && owner == lane && store(e, sum)) open_ ^= 1u << e;
        }
      }
    }
  }

  SB_INLINE Estimate<double> sum_as_team(const Offsets& at) const {
    const int lane = threadIdx.x % kWarp;
    Tally<double, kProducts> tally = careful_share(
        b_, r_, at, {0, tile_.length}, {tile_.warp * kWarp + lane, tile_.warps * kWarp});
    merge_in_warp(tally, kWarp);
    if (tile_.warps == 1) return tally.sum[0];
    __syncthreads();
    if (lane == 0) tile_.own().tally = tally;
    __syncthreads();
    tally = tile_.boards[lane % tile_.warps].tally;
    merge_in_warp(tally, tile_.warps);
    return tally.sum[0];
  }
};

}  // namespace sb
