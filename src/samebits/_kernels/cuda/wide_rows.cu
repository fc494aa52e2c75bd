// What rows.cu does, for many dense columns where every array has one narrow type (SB_ELEMENT).
// A thread takes kColumns columns of one row, a team's lanes apart, and reads each index once for
// them all. Its sums are Enclosures.
#include "cuda/enclosure.h"
#include "cuda/narrow_values.h"
#include "cuda/worklist.h"

namespace sb {

constexpr int kColumns = 4, kEntries = 4;  // the loads in flight are their product

// The kept axes are the columns and the rows. Needs fewer than 2^31 teams and columns.
struct WideRows : Reduction {
  i64 teams_per_row;
  i64 longest;  // the longest row that a thread takes
};

SB_INLINE u32 load_element(const char* from) { return u32(load_bits(SB_ELEMENT, from)); }

template <bool HasValues>
SB_INLINE void add_entries(const Buffers& b, const WideRows& p, Range entries,
                           const u32 (&columns)[kColumns], Enclosure (&sums)[kColumns]) {
  const int index_type = index_type_of<kAny>(p);
  SB_NO_UNROLL
  for (i64 first = entries.begin; first < entries.end; first += kEntries) {
    const int left = int(lesser<i64>(entries.end - first, kEntries));
    u64 indices[kEntries];
    u32 x[kEntries], y[kEntries][kColumns];
    SB_UNROLL
    for (int i = 0; i < kEntries; ++i) {
      const i64 entry = first + lesser(i, left - 1);
      indices[i] = load_index(index_type, b.in[kIndices] + entry * size_of(index_type));
      x[i] = HasValues ? load_element(b.in[kX] + entry * size_of(SB_ELEMENT)) : 0;
    }
    bool bad = false;
    SB_UNROLL
    for (int i = 0; i < kEntries; ++i) {
      const bool valid = indices[i] < u64(p.run.extent);
      const char* line = b.in[kY] + (valid ? i64(indices[i]) : 0) * p.run.stride.y;
      bad |= !valid;
      SB_UNROLL
      for (int k = 0; k < kColumns; ++k) {
        y[i][k] = load_element(line + u64(columns[k]) * size_of(SB_ELEMENT));
      }
    }
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < kEntries; ++i) {
      const double factor = HasValues ? value_of(SB_ELEMENT, x[i]) : 1;
      SB_UNROLL
      for (int k = 0; k < kColumns; ++k) {
        if (i < left) sums[k].add_product(value_of(SB_ELEMENT, y[i][k]), factor);
      }
    }
    if (bad) set_flag(b.fault, kBadIndex);
  }
}

template <bool HasValues>
SB_INLINE void multiply_wide_rows(const Buffers& b, const WideRows& p) {
  clear_worklist_if_alone(b);
  const Team team(p);
  const u32 row = u32(team.index) / u32(p.teams_per_row), width = u32(p.axes[0].extent);
  if (row >= p.axes[1].extent) return;
  const u32 lanes = team.lane.lanes;
  const u32 first =
      (u32(team.index) - row * u32(p.teams_per_row)) * lanes * kColumns + team.lane.index;
  const Offsets at = advanced({}, p.axes[1].stride, row);
  const Range entries = row_entries<kAny>(b, p, at);
  const bool is_taken = entries.size() <= p.longest;
  u32 columns[kColumns], addends[kColumns] = {};
  Enclosure sums[kColumns] = {};
  SB_UNROLL
  for (int k = 0; k < kColumns; ++k) {
    columns[k] = lesser(first + k * lanes, width - 1);
    if (p.addend_type == kAny) continue;
    addends[k] = load_element(b.in[kAddend] + at.z + columns[k] * p.axes[0].stride.z);
  }
  add_entries<HasValues>(b, p, is_taken ? entries : Range{}, columns, sums);
  u32 unsettled = 0;
  SB_UNROLL
  for (int k = 0; k < kColumns; ++k) {
    if (first + k * lanes >= width) break;
    sums[k].add_product(value_of(SB_ELEMENT, addends[k]), 1);
    const Rounded<float> sum = sums[k].settle(SB_ELEMENT);
    const bool is_copy = p.keeps_empty && entries.size() == 0;
    store_bits(SB_ELEMENT, b.out + at.out + columns[k] * p.axes[0].stride.out,
               is_copy ? addends[k] : bits_in<SB_ELEMENT>(sum.value));
    if (!(is_taken && sum.settled)) unsettled |= 1u << k;
  }
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    defer(b, p, i64(row) * width + first + (__ffs(unsettled) - 1) * lanes, entries.size());
  }
}

}  // namespace sb

SB_KERNEL(rows, WideRows, sb::kSmallBlock, 8) { sb::multiply_wide_rows<true>(b, p); }
SB_KERNEL(bins, WideRows, sb::kSmallBlock, 8) { sb::multiply_wide_rows<false>(b, p); }
