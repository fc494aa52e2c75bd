// Tables of exact accumulators, one an output: index_add with few bins, and Accumulator's state.
#pragma once

#include "jobs/reduction.h"

namespace sb {

// The kept axes are the columns and then the bins; the summed axis runs over the index.
struct Scatter : Reduction {
  i64 columns, bins;
  i64 copies, copies_at;  // of the table
  i64 touched_at;         // a byte for each output
};

// Term `term` of index_add is entry term / columns of the index, in column term % columns.
template <int Element, int Index = kAny, class Sink>
SB_INLINE void scatter_term(const Buffers& b, const Scatter& p, i64 term, i64 copy, Sink& sink) {
  // Not `columns == 1`, which compilers fold back into the division.
  const i64 entry = p.columns > 1 ? term / p.columns : term, column = term - entry * p.columns;
  const int type = type_or<Element>(p.y_type);
  const Offsets at = locate(p.axes, p.kept_rank - 1, column, advanced({}, p.run.stride, entry));
  const u64 bits = load_bits(type, b.in[kY] + at.y);
  const i64 bin =
      checked_index(b, type_or<Index>(p.index_type), b.in[kIndices] + at.x, p.bins, true);
  if (bin < 0) return;
  const i64 output = bin * p.columns + column;
  u8* touched = b.scratch<u8>(p.touched_at) + output;
  if (!is_flag_set(touched)) set_flag(touched, 1);
  sink.word = b.scratch<i64>(p.copies_at) + (copy * p.outputs + output) * p.window.words;
  deposit<is_wide(Element)>(sink, decode(type, bits));
}

// Word i of several accumulators, added up in two halves so that no sum overflows.
struct WordSum {
  i64 own, next;  // for word i and for word i + 1
};

SB_INLINE WordSum sum_word(const Reduction& p, const i64* first, i64 copies, i64 stride, int i) {
  const int within = i < p.window.words ? i : i - int(p.window.words);
  const bool carries = within >= kCounters && i + 1 != p.window.words && i + 1 != p.words();
  WordSum sum = {};
  for (i64 copy = 0; copy < copies; ++copy) {
    const i64 word = first[copy * stride + i];
    sum.own += carries ? word & kDigitMask : word;
    sum.next += carries ? word >> 32 : 0;
  }
  return sum;
}

// Adds up `copies` tables at one output.
SB_INLINE ExactTally gather_copies(const Reduction& p, const i64* table, i64 copies, i64 output,
                                   Scratch scratch) {
  ExactTally tally(p, scratch.words, scratch.stride);
  i64 from_below = 0;
  SB_NO_UNROLL
  for (int i = 0; i < p.words(); ++i) {
    const WordSum sum = sum_word(p, table + output * p.words(), copies, p.outputs * p.words(), i);
    tally.sum[i] = sum.own + from_below;
    from_below = sum.next;
  }
  tally.rescan();
  return tally;
}

SB_INLINE void round_bin(const Buffers& b, const Scatter& p, i64 output, Scratch scratch) {
  const Offsets at = p.locate_output(output);
  if (b.scratch<u8>(p.touched_at)[output] == 0) return copy_addend(b, p, at);
  store_exact(b, p, at, gather_copies(p, b.scratch<i64>(p.copies_at), p.copies, output, scratch));
}

SB_INLINE void round_state(const Buffers& b, const Reduction& p, i64 output, Scratch scratch) {
  const i64* state = reinterpret_cast<const i64*>(b.in[kX]);
  store_exact(b, p, p.locate_output(output), gather_copies(p, state, 1, output, scratch));
}

// out = x + y, in the one form that the value has: carried, and only counters of 0 or 1 once it is
// not finite. A sum that reaches the top word, 2^1152 times past float64, becomes infinite.
SB_INLINE void merge_state(const Buffers& b, const Reduction& p, i64 output, Scratch scratch) {
  ExactTally tally(p, scratch.words, scratch.stride);
  FixedPoint& sum = tally.sum;
  const i64* x = reinterpret_cast<const i64*>(b.in[kX]) + output * sum.words;
  const i64* y = reinterpret_cast<const i64*>(b.in[kY]) + output * sum.words;
  SB_NO_UNROLL
  for (int i = 0; i < sum.words; ++i) sum[i] = x[i] + y[i];
  sum.rescan();
  sum.carry();
  if (sum.high == sum.words - 1) count_special(sum, false, sum.negated);
  if (sum.has_special()) {
    const bool minus = sum[kMinusCounter] != 0;
    const bool is_nan = sum[kNanCounter] != 0 || (minus && sum[kPlusCounter] != 0);
    sum.clear();
    count_special(sum, is_nan, minus);
  }
  tally.move_to(reinterpret_cast<i64*>(b.out) + output * sum.words);
}

}  // namespace sb
