// The fast pass of a CSR matrix times a vector, for one element type (SB_ELEMENT).
//
// The entries and the row ends form one sequence (Merrill and Garland's merge path), in which entry
// k of row r stands at k + r. A block takes a fixed chunk of it, whatever the rows' lengths: it
// puts the products in shared memory with every load in flight at once, and then sums them row by
// row. The parts of a row that spans chunks are joined afterwards.
#include "cuda/worklist.h"

namespace sb {

constexpr bool kWide = is_wide(SB_ELEMENT);

using RowTally = Tally<double, kProducts>;

// The first row that ends in or after each chunk.
SB_INLINE i64* first_rows(const Buffers& b, const Reduction& p) {
  return b.scratch<i64>(p.first_rows_at);
}

// A chunk's part of the row that began before it and ends in it, or of the row that goes on.
enum Part : int { kClosing, kOpen };
SB_INLINE RowTally& part_of(const Buffers& b, const Reduction& p, i64 chunk, Part part) {
  return b.scratch<RowTally>(p.partials_at)[2 * chunk + part];
}

template <int Index>
SB_INLINE i64 pointer_of(const Buffers& b, const Reduction& p, i64 row) {
  const int type = index_type_of<Index>(p);
  return load_index(type, b.in[kPointers] + row * size_of(type));
}

SB_INLINE void finish_row(const Buffers& b, const Reduction& p, i64 row, const RowTally& tally) {
  const Offsets at = advanced({}, p.axes[0].stride, row);
  if (!store_estimate(b, p, at, tally)) defer(b, p, row, row_entries<kAny>(b, p, at).size());
}

// Sums a range for each team. Those far longer than usual are summed by the whole warp in turn.
template <class Position, class Add>
SB_INLINE RowTally sum_ranges(Position begin, Position end, Lane lane, int usual, Add add) {
  const auto sum = [&](Position first, Position last, Lane among) {
    RowTally tally{};
    _Pragma("unroll 2") for (Position i = first + among.index; i < last; i += among.lanes)
        add(tally, i);
    merge_in_warp(tally, among.lanes);
    return tally;
  };
  const bool is_long = end - begin > usual;
  RowTally tally = sum(begin, is_long ? begin : end, lane);
  const int warp_lane = threadIdx.x % kWarp;
  for (u32 left = __ballot_sync(kWholeWarp, is_long && lane.index == 0); left; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const RowTally shared = sum(__shfl_sync(kWholeWarp, begin, owner),
                                __shfl_sync(kWholeWarp, end, owner), {warp_lane, kWarp});
    if (warp_lane == owner) tally = shared;
  }
  return tally;
}

// Each thread loads `Share` entries; p.split_length is kSize.
template <int Share>
struct Chunk {
  static constexpr int kSize = Share * kSmallBlock;
  double products[kSize], errors[kWide ? kSize : 1];
  short ends[kSize + 2];  // of the row before, then of each row, counted from the first entry
  bool underflowed;
};

// The matrix is read once, so it should not push the vector out of the cache.
SB_INLINE u64 load_once(int type, const char* from) {
  if (size_of(type) == 8) return __ldcs(reinterpret_cast<const u64*>(from));
  if (size_of(type) == 4) return __ldcs(reinterpret_cast<const u32*>(from));
  return load_bits(type, from);
}

template <int Index, int Share>
SB_INLINE void load_products(const Buffers& b, const Reduction& p, i64 first, int count,
                             Chunk<Share>& chunk) {
  const int x_type = type_or<SB_ELEMENT>(p.x_type), y_type = type_or<SB_ELEMENT>(p.y_type);
  const char* indices = b.in[kIndices] + first * size_of(Index);
  const char* values = b.in[kX] + first * size_of(x_type);
  Batch<Share> batch;
  u64 column[Share];
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    const u32 entry = lesser<u32>(i * kSmallBlock + threadIdx.x, count - 1);
    column[i] = to_integer(Index, load_once(Index, indices + entry * size_of(Index)));
    batch.x[i] = load_once(x_type, values + entry * size_of(x_type));
  }
  issue_loads();
  bool bad = false, underflowed = false;
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    const bool valid = column[i] < u64(p.run.extent);
    bad |= !valid;
    batch.y[i] = load_bits(y_type, b.in[kY] + (valid ? i64(column[i]) : 0) * p.run.stride.y);
  }
  issue_loads();
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    const double x = to_double(x_type, batch.x[i]), y = to_double(y_type, batch.y[i]);
    const double product = chunk.products[i * kSmallBlock + threadIdx.x] = x * y;
    if constexpr (kWide) {
      chunk.errors[i * kSmallBlock + threadIdx.x] = fused(x, y, -product);
      underflowed |= underflow_loss(x, y, product) != 0;
    }
  }
  if (bad) *b.fault = kBadIndex;
  if (underflowed) chunk.underflowed = true;
}

template <int Index, int Share>
SB_INLINE void multiply_chunk(const Buffers& b, const Reduction& p) {
  __shared__ Chunk<Share> chunk;
  constexpr int kChunk = Chunk<Share>::kSize;
  const i64 index = blockIdx.x;
  const Range rows = {first_rows(b, p)[index], first_rows(b, p)[index + 1]};
  const Range entries = {index * kChunk - rows.begin,
                         lesser((index + 1) * kChunk - rows.end, p.length)};
  if (rows.size() < 0 || entries.size() < 0 || entries.begin < 0) {
    *b.fault = kBadPointers;
    return;
  }
  const int closed = int(rows.size()), count = int(entries.size());
  if (threadIdx.x == 0) chunk.underflowed = false, chunk.ends[closed + 1] = short(count);
  __syncthreads();
  const i64 own_pointer = pointer_of<Index>(b, p, rows.begin + lesser<int>(threadIdx.x, closed));
  if (count > 0) load_products<Index>(b, p, entries.begin, count, chunk);
  for (int i = threadIdx.x; i <= closed; i += kSmallBlock) {
    const i64 row = rows.begin + i;
    const i64 pointer = i < kSmallBlock ? own_pointer : pointer_of<Index>(b, p, row);
    // Only the first row may have begun earlier, which -1 stands for.
    const bool fits = pointer <= (i == 0 ? entries.begin : entries.end) &&
                      pointer >= (i == 0 ? 0 : entries.begin) &&
                      (row != p.outputs || pointer == p.length);
    if (!fits) *b.fault = kBadPointers;
    chunk.ends[i] = short(!fits ? 0 : greater<i64>(pointer - entries.begin, -1));
  }
  __syncthreads();

  // As many lanes for each row as the block can spare.
  const int lanes_log2 = lesser(63 - leading_zeros(greater(kSmallBlock / (closed + 1), 1)), 5);
  const Lane lane = {int(threadIdx.x) & ((1 << lanes_log2) - 1), 1 << lanes_log2};
  const int warps_first = int(threadIdx.x / kWarp * kWarp) >> lanes_log2;
  SB_NO_UNROLL
  for (int done = 0; done + warps_first <= closed; done += kSmallBlock >> lanes_log2) {
    const int i = done + (threadIdx.x >> lanes_log2);
    const int begin = i <= closed ? chunk.ends[i] : 0, end = i <= closed ? chunk.ends[i + 1] : 0;
    RowTally tally =
        sum_ranges(greater(begin, 0), end, lane, 20 * lane.lanes, [&](RowTally& sum, int k) {
          if constexpr (kWide) return sum.sum[0].add_pair(chunk.products[k], chunk.errors[k]);
          sum.sum[0].add(chunk.products[k]);
        });
    if (i > closed || lane.index != 0) continue;
    if (end < begin) *b.fault = kBadPointers;
    if (chunk.underflowed && end > begin) tally.sum[0].slack += kChunk * kUnderflowLoss;
    if (i == closed || begin < 0) {
      part_of(b, p, index, i == closed ? kOpen : kClosing) = tally;
    } else {
      finish_row(b, p, rows.begin + i, tally);
    }
  }
}

}  // namespace sb

SB_KERNEL(find_chunks, Reduction, sb::kSmallBlock) {
  using namespace sb;
  clear_worklist(b);
  const i64 chunk = thread_index(), start = chunk * p.split_length;
  if (chunk > p.splits) return;
  // Row r ends at pointer[r + 1] + r, so only these rows can be the answer.
  Range left = {lesser(greater<i64>(start - p.length, 0), p.outputs), lesser(start, p.outputs)};
  while (left.size() > 0) {
    const i64 row = left.begin + left.size() / 2;
    left = pointer_of<kAny>(b, p, row + 1) < start - row ? Range{row + 1, left.end}
                                                         : Range{left.begin, row};
  }
  first_rows(b, p)[chunk] = left.end;
}

SB_KERNEL(small_chunks_int32, Reduction, sb::kSmallBlock, 12) {
  sb::multiply_chunk<sb::kInt32, 4>(b, p);
}
SB_KERNEL(small_chunks_int64, Reduction, sb::kSmallBlock, 12) {
  sb::multiply_chunk<sb::kInt64, 4>(b, p);
}
SB_KERNEL(large_chunks_int32, Reduction, sb::kSmallBlock, 8) {
  sb::multiply_chunk<sb::kInt32, 8>(b, p);
}
SB_KERNEL(large_chunks_int64, Reduction, sb::kSmallBlock, 8) {
  sb::multiply_chunk<sb::kInt64, 8>(b, p);
}

// A thread for each chunk finishes the row that it closes, if that began earlier.
SB_KERNEL(join_chunks, Reduction, sb::kSmallBlock) {
  using namespace sb;
  const i64 chunk = lesser(thread_index(), p.splits - 1), row = first_rows(b, p)[chunk];
  const i64 begin = pointer_of<kAny>(b, p, row);
  const bool joins = thread_index() < p.splits && row < first_rows(b, p)[chunk + 1] && begin >= 0 &&
                     begin < chunk * p.split_length - row;
  RowTally tally = sum_ranges(joins ? (begin + row) / p.split_length : chunk, chunk, {0, 1}, 8,
                              [&](RowTally& sum, i64 k) { sum.merge(part_of(b, p, k, kOpen)); });
  if (!joins) return;
  tally.merge(part_of(b, p, chunk, kClosing));
  finish_row(b, p, row, tally);
}
