// Finishes the sums of a warp's quarter of a tile that the first bound leaves *open*.
// Bit e of a lane's mask stands for its sum e.
#pragma once

#include "cuda/attention_tile.h"

namespace sb {

// From these numbers of open sums on, it pays to multiply the magnitudes, and then for each lane
// to add up its own.
constexpr int kManyOpen = 24, kMostOpen = 192;

SB_INLINE int count_in_warp(u32 mask) {
  int count = __popc(mask);
  SB_UNROLL
  for (int bit = 1; bit < kWarp; bit *= 2) count += __shfl_xor_sync(kWholeWarp, count, bit);
  return count;
}

// The sums of the terms' magnitudes. They prove zeros, and serve lines whose large entries do not
// meet, such as peaked weights and sparse gradients.
SB_INLINE Sums multiply_magnitudes(const Tile& tile) {
  const Seat seat;
  const float* left =
      tile.left.at(Tile::warp() / 2 * kWarp + Tile::first_line(seat.group), seat.quarter);
  const float* right =
      tile.right.at(Tile::warp() % 2 * kWarp + Tile::first_line(seat.group), seat.quarter);
  const auto size_at = [](const Lines& lines, const float* first, int line, int term) {
    return magnitude(finite_or_zero(first[line * lines.line_step + i64(term) * lines.term_step]));
  };
  Sums sizes = {};
  SB_NO_UNROLL
  for (int run = 0; run < tile.runs; ++run) {
    SB_NO_UNROLL
    for (int term = 0; term < tile.run; term += 8) {
      double many[2][4], few[2][4];
      SB_UNROLL
      for (int i = 0; i < 8; ++i) {
        many[i / 4][i % 4] = size_at(tile.left, left, i % 4, term + i / 4 * 4);
        few[i / 4][i % 4] = size_at(tile.right, right, i % 4, term + i / 4 * 4);
      }
      multiply_add<4>(sizes.of, many, few);
    }
    left += tile.left.next_run, right += tile.right.next_run;
  }
  return sizes;
}

SB_COLD void repair(const TileProduct& p, Tile tile, const double* sums, u32 open,
                    Results results) {
  const int lane = threadIdx.x % kWarp;
  const auto close_each = [&](auto attempt) {
    SB_NO_UNROLL
    for (u32 left = open; left != 0; left &= left - 1) {
      const int e = __ffs(left) - 1;
      const Settled result = attempt(e);
      if (result.settled) results.of(lane, e) = bit_cast<float>(u32(result.bits)), open ^= 1u << e;
    }
  };
  const auto terms_of = [&](int owner, int e) {
    return Products{tile.left.of(Tile::row_of(owner, e)), tile.right.of(Tile::column_of(owner, e)),
                    tile.run, tile.runs};
  };
  // Narrow terms cannot overflow, so a sum that is not finite is the result.
  close_each([&](int e) {
    return Settled{bit_cast<u32>(float(sums[e])), !is_finite(sums[e]) || !tile.has(lane, e)};
  });
  if (!p.forced && count_in_warp(open) >= kManyOpen) {
    Sums sizes = multiply_magnitudes(tile);
    close_each(
        [&](int e) { return settle_interval(kFloat32, {sums[e], sizes[e] * p.error_factor}); });
    if (count_in_warp(open) >= kMostOpen)
      close_each([&](int e) { return settle(kFloat32, add_carefully(terms_of(lane, e), {0, 1})); });
  }
  SB_NO_UNROLL
  while (const u32 lanes = __ballot_sync(kWholeWarp, open != 0)) {
    const int owner = __ffs(lanes) - 1, e = __ffs(__shfl_sync(kWholeWarp, open, owner)) - 1;
    const float value = sum_in_warp(terms_of(owner, e), p.forced);
    if (lane == owner) results.of(lane, e) = value, open &= open - 1;
  }
}

}  // namespace sb
