// The exact route of cumsum. A line that the fast pass could not settle is cut into pieces; their
// exact totals are summed word by word, and then one thread scans each piece from its exact start.
#pragma once

#include "jobs/reduction.h"

namespace sb {

struct ExactScan : Reduction {
  i64 piece_length, piece_words_at;
};

SB_INLINE i64 pieces_of_line(const ExactScan& p) { return ceil_div(p.length, p.piece_length); }

// Item = piece * lines + line; the words of its total, and later of its start, are at that index.
SB_INLINE i64* piece_words(const Buffers& b, const ExactScan& p, i64 item) {
  return b.scratch<i64>(p.piece_words_at) + item * p.window.words;
}

SB_INLINE void total_piece(const Buffers& b, const ExactScan& p, i64 item, Scratch scratch) {
  const i64 line = item % p.outputs;
  if (!is_unsettled(b, p, line)) return;
  const Range range = Range{0, p.length}.piece(item / p.outputs, p.piece_length);
  ExactTally tally(p, scratch.words, scratch.stride);
  with_type(p.element(), [&](auto element) {
    constexpr int kElement = decltype(element)::value;
    read_dense<kElement, 8, 1>(
        b, p, false, p.locate_output(line), range, {0, 1}, [&](const auto& batch) {
          SB_UNROLL
          for (int i = 0; i < batch.size; ++i) {
            deposit<is_wide(kElement)>(tally.sum, decode(type_or<kElement>(p.x_type), batch.x[i]));
          }
        });
  });
  tally.move_to(piece_words(b, p, item));
}

// An estimate runs beside the accumulator and answers when it can. When it cannot, the
// accumulator answers and seeds a fresh estimate, so cancellation costs only where it happens.
template <int Element>
SB_INLINE void scan_from(const Buffers& b, const Reduction& p, Offsets at, i64 count,
                         FixedPoint& sum) {
  const int x_type = type_or<Element>(p.x_type);
  const int type = Element != kAny && p.formula.type == Element ? Element : int(p.formula.type);
  const Estimate<double> unknown = {real_of(-1), 0, 0};
  Estimate<double> estimate = unknown;
  u64 next = load_bits(x_type, b.in[kX] + at.x);
  SB_NO_UNROLL
  for (; count > 0; --count, at = advanced(at, p.run.stride, 1)) {
    const u64 bits = next;
    if (count > 1) next = load_bits(x_type, b.in[kX] + at.x + p.run.stride.x);
    deposit<is_wide(Element)>(sum, decode(x_type, bits));
    estimate.add(to_double(x_type, bits));
    Settled result = {};
    if (estimate.hi == estimate.hi && !p.skips_fast_pass) result = settle(type, estimate);
    if (!result.settled) {
      result.bits = round_sum(type, sum);
      estimate = sum.has_special() ? unknown : estimate_of(sum);
    }
    store_bits(type, b.out + at.out, result.bits);
  }
}

SB_INLINE void scan_piece(const Buffers& b, const ExactScan& p, i64 item, Scratch scratch) {
  const i64 line = item % p.outputs, piece = item / p.outputs;
  if (!is_unsettled(b, p, line)) return;
  const Range range = Range{0, p.length}.piece(piece, p.piece_length);
  FixedPoint sum(scratch.words, scratch.stride, p.window);
  if (piece > 0) {
    const i64* start = piece_words(b, p, item);
    SB_NO_UNROLL
    for (int i = 0; i < sum.words; ++i) sum[i] = start[i];
    sum.rescan();
    sum.carry();
  }
  const Offsets at = advanced(p.locate_output(line), p.run.stride, range.begin);
  with_type(p.element(), [&](auto element) {
    scan_from<decltype(element)::value>(b, p, at, range.size(), sum);
  });
  sum.clear();
}

}  // namespace sb
