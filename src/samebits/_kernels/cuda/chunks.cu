// The fast pass of a CSR matrix times a vector, for one element type (SB_ELEMENT).
//
// The entries and the row ends form one sequence (Merrill and Garland's merge path), in which entry
// k of row r stands at k + r. A block takes a fixed chunk of it, whatever the rows' lengths: it
// puts the terms in shared memory with every load in flight at once, and then sums them row by
// row. The parts of a row that spans chunks are joined afterwards.
#include "cuda/bracket.h"
#include "cuda/worklist.h"

namespace sb {

constexpr int kSmallShare = 6, kLargeShare = 8;  // of a chunk, for each thread

struct Chunks : Reduction {
  i64 chunks, chunk_length, parts_at, first_rows_at;
};

// A product, or its factors where float64 may not hold it.
template <bool Wide>
struct Term {
  double product;

  static SB_INLINE Term of(double x, double y) { return {x * y}; }
  SB_INLINE void add_to(Bracket& sum) const { sum.add(product); }
};
template <>
struct alignas(16) Term<true> {
  double x, y;

  static SB_INLINE Term of(double x, double y) { return {x, y}; }
  SB_INLINE void add_to(Bracket& sum) const { sum.add_product(x, y); }
};
using RowTerm = Term<is_wide(SB_ELEMENT)>;

// The first row that ends in or after each chunk.
SB_INLINE i64* first_rows(const Buffers& b, const Chunks& p) {
  return b.scratch<i64>(p.first_rows_at);
}

// A chunk's part of the row that began before it and ends in it, or of the row that goes on.
enum Part : int { kClosing, kOpen };
SB_INLINE Bracket& part_of(const Buffers& b, const Chunks& p, i64 chunk, Part part) {
  return b.scratch<Bracket>(p.parts_at)[2 * chunk + part];
}

SB_INLINE i64 pointer_of(const Buffers& b, const Chunks& p, i64 row) {
  const int type = index_type_of<kAny>(p);
  return load_index(type, b.in[kPointers] + row * size_of(type));
}

SB_INLINE void finish_row(const Buffers& b, const Chunks& p, i64 row, const Bracket& sum) {
  const Offsets at = advanced({}, p.axes[0].stride, row);
  if (!store_estimate(b, p, at, Tally<double, kProducts>{{sum.estimate()}}))
    defer(b, p, row, row_entries<kAny>(b, p, at).size());
}

// Sums a range for each team, from share(begin, end, lane) in each of its lanes. Ranges far longer
// than usual are summed by the whole warp in turn.
template <class Position, class Share>
SB_INLINE Bracket sum_ranges(Position begin, Position end, Lane lane, int usual, Share share) {
  const auto sum = [&](Position first, Position last, Lane among) {
    Bracket part = share(first, last, among);
    merge_in_warp(part, among.lanes);
    return part;
  };
  const bool is_long = end - begin > usual;
  Bracket total = sum(begin, is_long ? begin : end, lane);
  const int warp_lane = threadIdx.x % kWarp;
  for (u32 left = __ballot_sync(kWholeWarp, is_long && lane.index == 0); left; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const Bracket shared = sum(__shfl_sync(kWholeWarp, begin, owner),
                               __shfl_sync(kWholeWarp, end, owner), {warp_lane, kWarp});
    if (warp_lane == owner) total = shared;
  }
  return total;
}

// The matrix is read once, so it should not push the vector out of the cache.
SB_INLINE u64 load_once(int type, const char* from) {
  if (size_of(type) == 8) return __ldcs(reinterpret_cast<const u64*>(from));
  if (size_of(type) == 4) return __ldcs(reinterpret_cast<const u32*>(from));
  return load_bits(type, from);
}

// Keeps the compiler from adding the parts of this address up again for every load.
SB_INLINE const char* summed_once(const char* address) {
#ifdef __CUDACC__
  asm("" : "+l"(address));
#endif
  return address;
}

// Indices and pointers are read as unsigned, so negative ones are too large.
template <class Index>
constexpr Index kLargestIndex = Index(-1) / 2;

// Each thread loads `Share` entries. Needs a vector that is not empty.
template <class Index, int Share>
SB_INLINE void load_terms(const Buffers& b, const Chunks& p, i64 first, int count, RowTerm* terms) {
  constexpr int kIndexType = sizeof(Index) == 4 ? kUint32 : kUint64;
  const int x_type = type_or<SB_ELEMENT>(p.x_type), y_type = type_or<SB_ELEMENT>(p.y_type);
  const char* indices = summed_once(b.in[kIndices] + first * sizeof(Index));
  const char* values = summed_once(b.in[kX] + first * size_of(x_type));
  Batch<Share> batch;
  Index column[Share];
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    const u64 entry = lesser<u32>(i * kSmallBlock + threadIdx.x, count - 1);
    column[i] = Index(load_once(kIndexType, indices + entry * sizeof(Index)));
    batch.x[i] = load_once(x_type, values + entry * size_of(x_type));
  }
  __syncwarp();  // as issue_loads(), for a whole warp
  const Index last = Index(lesser<u64>(p.run.extent - 1, kLargestIndex<Index>));
  Index largest = 0;
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    largest = greater(largest, column[i]);
    batch.y[i] = load_bits(y_type, b.in[kY] + i64(lesser(column[i], last)) * p.run.stride.y);
  }
  __syncwarp();
  SB_UNROLL
  for (int i = 0; i < Share; ++i) {
    terms[i * kSmallBlock + threadIdx.x] =
        RowTerm::of(to_double(x_type, batch.x[i]), to_double(y_type, batch.y[i]));
  }
  if (largest > last) *b.fault = kBadIndex;
}

// p.chunk_length is kChunk.
template <class Index, int Share>
SB_INLINE void multiply_chunk(const Buffers& b, const Chunks& p) {
  constexpr int kChunk = Share * kSmallBlock;
  __shared__ RowTerm terms[kChunk];
  const i64 chunk = blockIdx.x;
  const Range rows = {first_rows(b, p)[chunk], first_rows(b, p)[chunk + 1]};
  const Range entries = {chunk * kChunk - rows.begin,
                         lesser((chunk + 1) * kChunk - rows.end, p.length)};
  if (rows.size() < 0 || entries.size() < 0 || entries.begin < 0 ||
      u64(p.length) > kLargestIndex<Index>) {
    *b.fault = kBadPointers;
    return;
  }
  const int closed = int(rows.size()), count = int(entries.size());

  // As many lanes for each row as the block can spare.
  const int lanes_log2 = lesser(greater(__clz(closed) - __clz(kSmallBlock - 1), 0), 5);
  const Lane lane = {int(threadIdx.x) & ((1 << lanes_log2) - 1), 1 << lanes_log2};
  const char* pointers = b.in[kPointers] + rows.begin * sizeof(Index);
  const auto pointer = [&](int i) {
    return read<Index>(pointers + u64(lesser<u32>(i, closed)) * sizeof(Index));
  };
  int i = threadIdx.x >> lanes_log2;
  Index from = pointer(i), to = pointer(i + 1);
  if (count > 0) load_terms<Index, Share>(b, p, entries.begin, count, terms);
  __syncthreads();

  const auto share = [&](int begin, int end, Lane among) {
    Bracket sum{};
    const RowTerm* at = terms + begin + among.index;
    _Pragma("unroll 2") for (; at < terms + end; at += among.lanes) RowTerm(*at).add_to(sum);
    return sum;
  };
  SB_NO_UNROLL
  for (int warps_first = int(threadIdx.x / kWarp * kWarp) >> lanes_log2; warps_first <= closed;) {
    // Only the first row may have begun earlier, and only the last go on.
    const Index first = Index(entries.begin);
    const Index begin = i > closed ? count : i == 0 ? 0 : from - first;
    const Index end = i >= closed ? count : to - first;
    const bool began_earlier = i == 0 && from < first;
    const bool fits = begin <= end && end <= Index(count) && (i != 0 || from <= first) &&
                      (i != closed || rows.end != p.outputs || from == u64(p.length));
    if (!fits) *b.fault = kBadPointers;
    const Bracket sum =
        sum_ranges(fits ? int(begin) : 0, fits ? int(end) : 0, lane, 20 * lane.lanes, share);
    if (i <= closed && lane.index == 0) {
      if (i == closed || began_earlier) {
        part_of(b, p, chunk, i == closed ? kOpen : kClosing) = sum;
      } else {
        finish_row(b, p, rows.begin + i, sum);
      }
    }
    warps_first += kSmallBlock >> lanes_log2, i += kSmallBlock >> lanes_log2;
    if (warps_first <= closed) from = pointer(i), to = pointer(i + 1);
  }
}

// This lane's share of the open parts of some chunks, with several loads in flight.
SB_INLINE Bracket merge_open_parts(const Buffers& b, const Chunks& p, Range chunks, Lane lane) {
  constexpr int kLoads = 8;
  Bracket sum{};
  SB_NO_UNROLL
  for (i64 first = chunks.begin + lane.index; first < chunks.end; first += kLoads * lane.lanes) {
    Bracket parts[kLoads];
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i)
      parts[i] = part_of(b, p, lesser(first + i * lane.lanes, chunks.end - 1), kOpen);
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (first + i * lane.lanes < chunks.end) sum.merge(parts[i]);
    }
  }
  return sum;
}

}  // namespace sb

SB_KERNEL(find_chunks, Chunks, sb::kSmallBlock) {
  using namespace sb;
  clear_worklist(b);
  const i64 chunk = thread_index(), start = chunk * p.chunk_length;
  if (chunk > p.chunks) return;
  // Row r ends at pointer[r + 1] + r, so only these rows can be the answer.
  Range left = {lesser(greater<i64>(start - p.length, 0), p.outputs), lesser(start, p.outputs)};
  while (left.size() > 0) {
    const i64 row = left.begin + left.size() / 2;
    left =
        pointer_of(b, p, row + 1) < start - row ? Range{row + 1, left.end} : Range{left.begin, row};
  }
  first_rows(b, p)[chunk] = left.end;
}

// Shared memory and the L1 cache divide one store, and scattered gathers need the cache. So the
// blocks of a multiprocessor stay within 132 KiB for small chunks, and 164 KiB for large ones.
SB_KERNEL(small_chunks_int32, Chunks, sb::kSmallBlock, 10) {
  sb::multiply_chunk<sb::u32, sb::kSmallShare>(b, p);
}
SB_KERNEL(small_chunks_int64, Chunks, sb::kSmallBlock, 10) {
  sb::multiply_chunk<sb::u64, sb::kSmallShare>(b, p);
}
SB_KERNEL(large_chunks_int32, Chunks, sb::kSmallBlock, 9) {
  sb::multiply_chunk<sb::u32, sb::kLargeShare>(b, p);
}
SB_KERNEL(large_chunks_int64, Chunks, sb::kSmallBlock, 9) {
  sb::multiply_chunk<sb::u64, sb::kLargeShare>(b, p);
}

// A thread for each chunk finishes the row that it closes, if that began earlier.
SB_KERNEL(join_chunks, Chunks, sb::kSmallBlock) {
  using namespace sb;
  const i64 chunk = lesser(thread_index(), p.chunks - 1), row = first_rows(b, p)[chunk];
  const i64 begin = pointer_of(b, p, row);
  const bool joins = thread_index() < p.chunks && row < first_rows(b, p)[chunk + 1] && begin >= 0 &&
                     begin < chunk * p.chunk_length - row;
  Bracket sum = sum_ranges(
      joins ? (begin + row) / p.chunk_length : chunk, chunk, {0, 1}, 8,
      [&](i64 first, i64 last, Lane lane) { return merge_open_parts(b, p, {first, last}, lane); });
  if (!joins) return;
  sum.merge(part_of(b, p, chunk, kClosing));
  finish_row(b, p, row, sum);
}
