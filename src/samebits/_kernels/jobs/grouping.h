// Integer steps that check index arrays and sort entries into rows. A counting sort will do, in
// any order within a row, because the order of terms never changes a result.
#pragma once

#include "jobs/layout.h"

namespace sb {

// _plans.work.grouping describes each field.
struct Grouping {
  i64 count, in_type, in_stride, index_type, extent, wraps, share;

  SB_INLINE i64 key(const Buffers& b, i64 i) const {
    return checked_index(b, int(in_type), b.in[0] + i * in_stride, extent, wraps != 0);
  }
  SB_INLINE i64 index_at(const char* indices, i64 i) const {
    return load_index(int(index_type), indices + i * size_of(int(index_type)));
  }
  SB_INLINE void store_index(const Buffers& b, i64 i, i64 value) const {
    store_bits(int(index_type), b.out + i * size_of(int(index_type)), u64(value));
  }
};

// Counter::next(type, address) adds one to an index and returns what it was.
template <class Counter>
SB_INLINE void count_key(const Buffers& b, const Grouping& p, i64 i) {
  const i64 key = p.key(b, i);
  if (key >= 0) Counter::next(int(p.index_type), b.out + (key + 1) * size_of(int(p.index_type)));
}

// in[1] holds the prefix sums of the counts; the workspace holds one zeroed cursor a key.
template <class Counter>
SB_INLINE void place_key(const Buffers& b, const Grouping& p, i64 i) {
  const i64 key = p.key(b, i);
  if (key < 0) return;
  const i64 rank = Counter::next(int(p.index_type), b.work + key * size_of(int(p.index_type)));
  const i64 place = p.index_at(b.in[1], key) + rank;
  if (place < p.count) p.store_index(b, place, i);
}

// Entry in[1][i] goes to place i: its value from in[0], bit for bit, and its index from in[2].
SB_INLINE void take_entry(const Buffers& b, const Grouping& p, i64 i) {
  const int type = int(p.in_type);
  const i64 from = p.index_at(b.in[1], i);
  const bool valid = u64(from) < u64(p.count);
  store_bits(type, b.out + i * size_of(type),
             valid ? load_bits(type, b.in[0] + from * p.in_stride) : 0);
  store_bits(int(p.index_type), b.further[0] + i * size_of(int(p.index_type)),
             valid ? u64(p.index_at(b.in[2], from)) : 0);
}

SB_INLINE void copy_index(const Buffers& b, const Grouping& p, i64 i) {
  p.store_index(b, i, p.key(b, i));
}

// Row pointers must rise from 0 to `extent`, the number of entries.
SB_INLINE void copy_pointer(const Buffers& b, const Grouping& p, i64 i) {
  const auto pointer = [&](i64 k) { return load_index(int(p.in_type), b.in[0] + k * p.in_stride); };
  const bool rises = i == 0 ? pointer(i) == 0 : pointer(i) >= pointer(i - 1);
  if (!rises || (i == p.count - 1 && pointer(i) != p.extent)) set_flag(b.fault, kBadPointers);
  p.store_index(b, i, pointer(i));
}

// The row of entry i, given the checked pointers of `extent` rows.
SB_INLINE void find_row(const Buffers& b, const Grouping& p, i64 i) {
  Range rows = {0, p.extent};
  while (rows.size() > 1) {
    const i64 middle = rows.begin + rows.size() / 2;
    (p.index_at(b.in[0], middle) <= i ? rows.begin : rows.end) = middle;
  }
  p.store_index(b, i, rows.begin);
}

// The row in[0][i] where it equals the column in[1][i], and otherwise `extent`: a key that sends
// the entries off the diagonal to a bin of their own.
SB_INLINE void diagonal_key(const Buffers& b, const Grouping& p, i64 i) {
  const i64 row = p.index_at(b.in[0], i);
  p.store_index(b, i, row == p.index_at(b.in[1], i) ? row : p.extent);
}

}  // namespace sb
