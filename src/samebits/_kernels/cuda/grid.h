// What the kernels share about threads: their numbering, and merging and scanning among them.
#pragma once

#include "jobs/reduction.h"

#ifndef SB_KERNEL  // the tests' emulator has its own
#define SB_KERNEL(name, Parameters, ...)                    \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) \
      name(const __grid_constant__ sb::Buffers b, const __grid_constant__ sb::Parameters p)
#endif

extern __shared__ sb::i64 dynamic_words[];

namespace sb {

constexpr int kWarp = 32, kBlock = 256, kSmallBlock = 128;
constexpr u32 kWholeWarp = 0xffffffff;

SB_INLINE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
SB_INLINE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

// This thread's place among teams of p.lanes threads, a power of two.
struct Team {
  i64 index;
  Lane lane;

  SB_INLINE explicit Team(const Reduction& p)
      : index(thread_index() >> (63 - leading_zeros(p.lanes))),
        lane{int(threadIdx.x & (p.lanes - 1)), int(p.lanes)} {}
};

SB_INLINE u64 atomic_add(i64* word, i64 value) {
  return atomicAdd(reinterpret_cast<u64*>(word), u64(value));
}

template <class Move>
SB_INLINE Estimate<double> moved(const Estimate<double>& x, Move move) {
  return {move(x.hi), move(x.lo), move(x.slack)};
}

// Leaves the total of each team of up to a warp in all its lanes. The whole warp must call it.
template <int T>
SB_INLINE void merge_in_warp(Tally<double, T>& tally, int lanes) {
  SB_NO_UNROLL
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    Tally<double, T> other;
    SB_UNROLL
    for (int i = 0; i < sums_of(T); ++i) {
      other.sum[i] =
          moved(tally.sum[i], [&](double x) { return __shfl_xor_sync(kWholeWarp, x, distance); });
    }
    tally.merge(other);
  }
}

// Leaves the total of each team in its first lane. The whole block must call it, once.
template <int T>
SB_INLINE void merge_team(Tally<double, T>& tally, Lane lane) {
  merge_in_warp(tally, lesser(lane.lanes, kWarp));
  if (lane.lanes <= kWarp) return;
  __shared__ Tally<double, T> of_warp[kBlock / kWarp];
  const int warp = threadIdx.x / kWarp, warps = lane.lanes / kWarp;
  if (threadIdx.x % kWarp == 0) of_warp[warp] = tally;
  __syncthreads();
  if (lane.index >= kWarp) return;
  tally = of_warp[warp + lane.index % warps];
  merge_in_warp(tally, warps);
}

// Replaces each of `count` items, `stride` apart, by the sum of those before it.
// A team is one thread or the whole block.
template <class Item, class Add>
SB_INLINE void exclusive_scan(Item* items, i64 stride, i64 count, Lane lane, Add add) {
  const Range mine = Range{0, count}.piece(lane.index, ceil_div(count, lane.lanes));
  Item before{};
  if (lane.lanes > 1) {
    __shared__ Item up_to[kBlock];
    for (i64 i = mine.begin; i < mine.end; ++i) add(before, items[i * stride]);
    SB_NO_UNROLL
    for (int distance = 1; distance <= kBlock; distance *= 2) {
      __syncthreads();
      up_to[lane.index] = before;
      __syncthreads();
      if (lane.index >= distance) add(before, up_to[lane.index - distance]);
    }
    before = lane.index > 0 ? up_to[lane.index - 1] : Item{};
  }
  for (i64 i = mine.begin; i < mine.end; ++i) {
    const Item item = items[i * stride];
    items[i * stride] = before;
    add(before, item);
  }
}

// Runs step(item, scratch) on `count` items. Each of a block's first p.slots threads has an
// accumulator in shared memory, interleaved so that no two of them meet in a bank.
template <class Step>
SB_INLINE void for_each_with_scratch(const Reduction& p, i64 count, Step step) {
  const i64 first = blockIdx.x * p.slots + threadIdx.x;
  if (threadIdx.x >= p.slots || first >= count) return;
  const Scratch scratch = {dynamic_words + threadIdx.x, int(p.slots)};
  for (int i = 0; i < p.words(); ++i) scratch.words[i * scratch.stride] = 0;
  SB_NO_UNROLL
  for (i64 item = first; item < count; item += gridDim.x * p.slots) step(item, scratch);
}

}  // namespace sb
