// What the routes of a dense product share on the GPU.
#pragma once

#include "cuda/worklist.h"
#include "jobs/product.h"

namespace sb {

template <class Combine>
SB_INLINE double combined_in_warp(double x, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    x = combine(x, __shfl_xor_sync(kWholeWarp, x, distance));
  return x;
}

// A warp takes p.share columns of one row, and defers those that store(row, column) leaves.
template <class Store>
SB_INLINE void finish_elements(const Buffers& b, const Product& p, Store store) {
  const u32 warp = u32(thread_index() / kWarp), per_row = u32(ceil_div(p.columns, p.share));
  if (warp / per_row >= p.a_lines) return;
  const ProductRow row(b, p, warp / per_row);
  const Range columns = Range{0, p.columns}.piece(warp % per_row, p.share);
  SB_NO_UNROLL
  for (i64 column = columns.begin + threadIdx.x % kWarp; column < columns.end; column += kWarp) {
    if (!store(row, column))
      defer(b, p.reduction, row.line * p.columns + column, p.reduction.length);
  }
}

}  // namespace sb
