// Sums the open outputs of a convolution term by term: with two-sum, and if need be exactly.
#pragma once

#include "cuda/windows.h"

namespace sb {

// The whole warp must call each of these.

SB_COLD void sum_exactly(const Buffers& b, const Convolution& p, Spot at) {
  const int lane = threadIdx.x % kWarp;
  i64 words[kExactWords] = {};
  FixedPoint sum(words, 1, {kExactBase, kExactWords});
  SB_NO_UNROLL
  for (u32 k = lane; k < p.terms.count; k += kWarp) {
    const Spot term = p.terms.at(k);
    const u32 x = window_bits(b, p, at.x + term.x, at.code + term.code);
    deposit_product<false>(sum, decode(SB_ELEMENT, x),
                           decode(SB_ELEMENT, bits_at(b.in[kY], at.kernel + term.kernel)));
  }
  if (p.has_bias && lane == 0)
    deposit<false>(sum, decode(SB_ELEMENT, bits_at(b.in[kAddend], at.bias)));
  SB_NO_UNROLL
  for (int i = 0; i < kExactWords; ++i) {
    for (int distance = 1; distance < kWarp; distance *= 2)
      words[i] += __shfl_xor_sync(kWholeWarp, words[i], distance);
  }
  sum.rescan();
  if (lane == 0) store_result(b.out, at.out, round_sum(SB_ELEMENT, sum));
}

using Careful = Tally<double, kProducts>;

SB_INLINE Careful sum_carefully(const Buffers& b, const Convolution& p, const Spot& at, u32 begin,
                                u32 end) {
  constexpr int kLoads = 8;
  Careful tally{};
  SB_NO_UNROLL
  for (u32 k = begin + threadIdx.x % kWarp; k < end; k += kLoads * kWarp) {
    u32 x[kLoads], y[kLoads];
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const Term term = p.term(k + i * kWarp, end);
      x[i] = window_bits(b, p, at.x + term.x, at.code + term.code);
      y[i] = term.code != kNoTerm ? bits_at(b.in[kY], at.kernel + term.kernel) : 0;
    }
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i) tally.sum[0].add(double(widen(x[i])) * widen(y[i]));
  }
  merge_in_warp(tally, kWarp);
  return tally;
}

SB_INLINE void conclude(const Buffers& b, const Convolution& p, const Spot& at, Careful tally) {
  if (p.repair_counter && threadIdx.x % kWarp == 0) increment_atomically(p.repair_counter);
  tally.sum[0].add(bias_at(b, p, at.bias));
  const Settled result = settle(SB_ELEMENT, tally.sum[0]);
  if (!__shfl_sync(kWholeWarp, int(result.settled), 0)) return sum_exactly(b, p, at);
  if (threadIdx.x % kWarp == 0) store_result(b.out, at.out, result.bits);
}

// Shows one piece's sum. The warp that brings the last gets the total, and clears the ticket.
SB_INLINE bool gather_pieces(const Buffers& b, const Convolution& p, u32 entry, u32 piece,
                             u32 pieces, Careful& tally) {
  const int lane = threadIdx.x % kWarp;
  volatile double* shown = b.scratch<double>(p.pieces_at) + 3 * entry * pieces;
  u32* ticket = b.scratch<u32>(p.tickets_at) + entry;
  u32 earlier = 0;
  if (lane == 0) {
    const Estimate<double>& sum = tally.sum[0];
    shown[3 * piece] = sum.hi, shown[3 * piece + 1] = sum.lo, shown[3 * piece + 2] = sum.slack;
    __threadfence();
    earlier = atomicAdd(ticket, 1u);
  }
  if (__shfl_sync(kWholeWarp, earlier, 0) != pieces - 1) return false;
  __threadfence();
  if (lane == 0) *ticket = 0;
  tally = {};
  SB_NO_UNROLL
  for (u32 k = lane; k < pieces; k += kWarp)
    tally.sum[0].merge({shown[3 * k], shown[3 * k + 1], shown[3 * k + 2]});
  merge_in_warp(tally, kWarp);
  return true;
}

// With fewer open outputs than warps, several warps share each.
SB_INLINE void repair_listed(const Buffers& b, const Convolution& p, u32 count) {
  constexpr u32 kLeastPiece = 256;
  const u32 warps = u32(thread_count() / kWarp), length = u32(p.terms.count);
  const u32 pieces = greater(lesser(warps / count, length / kLeastPiece), 1u);
  const u32 share = (length + pieces * kWarp - 1) / (pieces * kWarp) * kWarp;
  SB_NO_UNROLL
  for (u32 item = u32(thread_index() / kWarp); item < count * pieces; item += warps) {
    const u32 entry = item % count, piece = item / count;
    const Spot at = p.outputs.at(b.scratch<u32>(p.list_at)[entry]);
    if (count > p.many_open && bits_at(b.out, at.out) != kOpen) continue;
    Careful tally = sum_carefully(b, p, at, piece * share, lesser((piece + 1) * share, length));
    if (pieces == 1 || gather_pieces(b, p, entry, piece, pieces, tally)) conclude(b, p, at, tally);
  }
}

SB_INLINE void repair_marked(const Buffers& b, const Convolution& p) {
  SB_NO_UNROLL
  for (i64 first = thread_index() / kWarp * kWarp; first < p.outputs.count;
       first += thread_count()) {
    const u32 own = u32(first) + threadIdx.x % kWarp;
    const bool is_open =
        own < p.outputs.count && (p.repairs_all || bits_at(b.out, p.outputs.at(own).out) == kOpen);
    SB_NO_UNROLL
    for (u32 left = __ballot_sync(kWholeWarp, is_open); left != 0; left &= left - 1) {
      const Spot at = p.outputs.at(u32(first) + __ffs(left) - 1);
      if (p.repairs_all) {
        sum_exactly(b, p, at);
      } else {
        conclude(b, p, at, sum_carefully(b, p, at, 0, u32(p.terms.count)));
      }
    }
  }
}

}  // namespace sb
