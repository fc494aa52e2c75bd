// Sums of terms, one sum an output: dense reductions, scans and the rows of a sparse product.
#pragma once

#include "arith/round_exact.h"
#include "jobs/layout.h"

namespace sb {

// The inputs. A sparse matrix has its values in x, and y is the dense operand.
enum Input : int { kX, kY, kAddend, kIndices, kPointers };

constexpr i64 kMaxTerms = 0x10000000000;  // 2^40

// Room on a GPU for the exact route to take any of the outputs; see cuda/worklist.h.
struct Worklist {
  i64 short_length;  // up to here one thread takes an output
  i64 piece_length;  // longer ones are cut into pieces
  i64 piece_capacity, partial_capacity;
  i64 short_outputs_at, pieces_at, tickets_at, partials_at;
};

// _plans.work.reduction describes the work, and a planner divides it. A family of kernels that
// divides it in some other way extends this struct. Each `_at` is an offset into the workspace.
struct Reduction {
  i64 terms, x_type, y_type, addend_type, index_type;
  i64 keeps_empty, skips_fast_pass;
  i64* repair_counter;
  Formula formula;
  Window window, squares_window;
  i64 outputs, length;

  i64 splits = 1, split_length = kMaxTerms;  // stretches of each output's terms, summed apart
  i64 partials_at, words_at;                 // their estimates, and their exact totals
  i64 unsettled_at;                          // a byte for each output

  i64 share;  // CPU: the items in a task
  i64 along;  // CPU: vector lanes lie along one output's terms, not across outputs

  i64 lanes = 1;  // GPU: the threads in a team
  i64 slots;      // GPU: the accumulators in a block's shared memory
  Worklist worklist;

  i64 kept_rank, summed_rank;
  Axis run;             // the fastest summed axis
  Axis axes[kMaxAxes];  // the kept axes (at least one), then the other summed ones

  SB_INLINE bool is_sparse() const { return index_type != kAny; }
  SB_INLINE bool rounds_fast_pass() const {
    return !skips_fast_pass && formula.finish != kEstimate;
  }
  SB_INLINE i64 element() const { return x_type == y_type ? x_type : i64(kAny); }
  SB_INLINE Offsets locate_output(i64 output) const { return locate(axes, kept_rank, output); }
  SB_INLINE Range split(i64 index) const { return Range{0, length}.piece(index, split_length); }
  SB_INLINE int words() const { return int(window.words + squares_window.words); }
};

// Notes an output that was summed again, term by term. Returns true.
SB_INLINE bool count_repair(const Reduction& p) {
  if (p.repair_counter) increment_atomically(p.repair_counter);
  return true;
}

// Calls visit(offsets, count) for each stretch of the first summed axis within `range`.
template <class Visit>
SB_INLINE void for_each_run(const Reduction& p, const Offsets& at, Range range, Visit visit) {
  SB_NO_UNROLL
  while (range.begin < range.end) {
    const i64 run = p.summed_rank == 1 ? 0 : range.begin / p.run.extent;
    const i64 first = range.begin - run * p.run.extent;
    const i64 count = lesser(p.run.extent - first, range.size());
    visit(advanced(locate(p.axes + p.kept_rank, p.summed_rank - 1, run, at), p.run.stride, first),
          count);
    range.begin += count;
  }
}

// Written so that the compiler sees only two cases.
template <int Index>
SB_INLINE int index_type_of(const Reduction& p) {
  return type_or<Index>(p.index_type == kInt32 ? kInt32 : kInt64);
}

// The stored entries of a sparse row, whose x offset leads into the row pointers.
// Pointers that are out of order or out of range give an empty row and a fault.
template <int Index>
SB_INLINE Range row_entries(const Buffers& b, const Reduction& p, const Offsets& at) {
  const int type = index_type_of<Index>(p);
  const char* pointer = b.in[kPointers] + at.x;
  const Range row = {load_index(type, pointer), load_index(type, pointer + size_of(type))};
  const i64 last = (p.axes[p.kept_rank - 1].extent - 1) * size_of(type);
  if (u64(row.begin) <= u64(row.end) && u64(row.end) <= u64(p.length) &&
      (at.x != 0 || row.begin == 0) && (at.x != last || row.end == p.length)) {
    return row;
  }
  set_flag(b.fault, kBadPointers);
  return {0, 0};
}

SB_INLINE Range terms_of(const Buffers& b, const Reduction& p, const Offsets& at) {
  return p.is_sparse() ? row_entries<kAny>(b, p, at) : Range{0, p.length};
}

// One of `lanes` threads, a power of two, that share a range of terms.
struct Lane {
  int index, lanes;
};

// The bits of N terms; absent ones are zeros.
template <int N>
struct Batch {
  static constexpr int size = N;
  u64 x[N], y[N];
};

// Hands this lane's share of the dense terms to take(batch), N at a time and lastly Tail.
// No load is conditional, because the GPU's compiler would then wait for each before the next.
template <int Element, int N, int Tail, class Take>
SB_INLINE void read_dense(const Buffers& b, const Reduction& p, bool reads_y, const Offsets& at,
                          Range range, Lane lane, Take take) {
  const int x_type = type_or<Element>(p.x_type), y_type = type_or<Element>(p.y_type);
  const i64 x_step = p.run.stride.x * lane.lanes, y_step = p.run.stride.y * lane.lanes;
  const int lanes_log2 = 63 - leading_zeros(lane.lanes);
  for_each_run(p, at, range, [&](const Offsets& run, i64 count) {
    const char* x = b.in[kX] + run.x + lane.index * p.run.stride.x;
    const char* y = b.in[kY] + run.y + lane.index * p.run.stride.y;
    i64 left = (count - lane.index + lane.lanes - 1) >> lanes_log2;
    SB_NO_UNROLL
    for (; N > 1 && left >= N; left -= N) {
      Batch<N> batch;
      SB_UNROLL
      for (int i = 0; i < N; ++i, x += x_step, y += y_step) {
        batch.x[i] = load_bits(x_type, x), batch.y[i] = reads_y ? load_bits(y_type, y) : 0;
      }
      issue_loads();
      take(batch);
    }
    SB_NO_UNROLL
    for (; left > 0; left -= Tail) {
      Batch<Tail> batch;
      SB_UNROLL
      for (int i = 0; i < Tail; ++i) {
        batch.x[i] = load_bits(x_type, x), batch.y[i] = reads_y ? load_bits(y_type, y) : 0;
        if (Tail == 1 || i + 1 < left) x += x_step, y += y_step;
      }
      issue_loads();
      SB_UNROLL
      for (int i = 1; i < Tail; ++i) {
        if (i >= left) batch.x[i] = batch.y[i] = 0;
      }
      take(batch);
    }
  });
}

// The same for a sparse row; needs a dense operand with at least one row. Without stored values
// (kValues), the terms are y's, handed over as x.
template <int Element, int N, class Take>
SB_INLINE void read_sparse(const Buffers& b, const Reduction& p, bool has_values, i64 y_offset,
                           Range range, Lane lane, Take take) {
  const int x_type = type_or<Element>(p.x_type), y_type = type_or<Element>(p.y_type);
  const int index_type = index_type_of<kAny>(p);
  const char* y = b.in[kY] + y_offset;
  bool bad = false;
  SB_NO_UNROLL
  for (i64 first = range.begin + lane.index; first < range.end; first += N * lane.lanes) {
    const u32 last = u32(lesser<i64>(range.end - first - 1, N * lane.lanes));
    const char* indices = b.in[kIndices] + first * size_of(index_type);
    const char* values = b.in[kX] + first * size_of(x_type);
    Batch<N> batch;
    u64 column[N];
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      const u64 step = lesser<u32>(i * lane.lanes, last);
      column[i] = load_index(index_type, indices + step * size_of(index_type));
      batch.x[i] = has_values ? load_bits(x_type, values + step * size_of(x_type)) : 0;
    }
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool valid = column[i] < u64(p.run.extent);
      bad |= !valid;
      batch.y[i] = load_bits(y_type, y + (valid ? i64(column[i]) : 0) * p.run.stride.y);
    }
    issue_loads();
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      if (!has_values) batch.x[i] = batch.y[i];
      if (u32(i * lane.lanes) > last) batch.x[i] = batch.y[i] = 0;
    }
    take(batch);
  }
  if (bad) set_flag(b.fault, kBadIndex);
}

// The exact route over this lane's share of `range`, which holds at most 2^30 terms.
// It keeps about N loads in flight.
template <int Element, int T, int N, class Sink>
SB_INLINE void deposit_terms(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                             Lane lane, Sink& sum, Sink& squares) {
  constexpr int kLoads = N > 1 && T == kProducts ? N / 2 : N;
  const int x_type = type_or<Element>(p.x_type), y_type = type_or<Element>(p.y_type);
  const auto take = [&](const auto& batch) {
    SB_UNROLL
    for (int i = 0; i < batch.size; ++i) {
      deposit_term<is_wide(Element)>(T, sum, squares, decode(x_type, batch.x[i]),
                                     decode(y_type, batch.y[i]));
    }
  };
  if constexpr (T == kValues || T == kProducts) {
    if (p.is_sparse()) {
      return read_sparse<Element, (N < 4 ? N : 4)>(b, p, T == kProducts, at.y, range, lane, take);
    }
  }
  read_dense<Element, kLoads, 1>(b, p, T == kProducts, at, range, lane, take);
}

// index_add copies a bin that gets no term, sign of zero and NaN payload included.
SB_INLINE void copy_addend(const Buffers& b, const Reduction& p, const Offsets& at) {
  const int from = int(p.addend_type), to = int(p.formula.type);
  u64 bits = load_bits(from, b.in[kAddend] + at.z);
  if (from != to) {
    bits = is_float(to) ? round_double(to, to_nearest_double(from, bits)) : to_integer(from, bits);
  }
  store_bits(to, b.out + at.out, bits);
}

// Gives out an estimate as it is, unless it is not finite or does not even know its own sign.
SB_INLINE bool store_unrounded(const Buffers& b, const Offsets& at, const Estimate<double>& x) {
  const double size = magnitude(x.hi + x.lo);
  if (!(is_finite(size) && 2 * x.slack <= size)) return false;
  write(b.out + at.out, x);
  return true;
}

// Finishes one output from the fast pass. False means that it needs the exact route.
template <int T>
SB_INLINE bool store_estimate(const Buffers& b, const Reduction& p, const Offsets& at,
                              Tally<double, T> tally) {
  if (p.skips_fast_pass) return false;
  if ((T == kProducts || T == kValues) && p.addend_type != kAny) {
    tally.sum[0].add(load_double(int(p.addend_type), b.in[kAddend] + at.z));
  }
  if (p.formula.finish == kEstimate) return store_unrounded(b, at, tally.sum[0]);
  const Settled result = settle_result<T>(int(p.formula.type), tally.conclude(p.formula));
  if (result.settled) store_bits(int(p.formula.type), b.out + at.out, result.bits);
  return result.settled;
}

// The result of a formula whose sum is this infinity or NaN, as round_result gives it.
template <class Real>
SB_INLINE Real special_result(const Formula& formula, Real specials) {
  const Real nan = splat<Real>(real_of(i64(FloatFormat(kFloat64).nan())));
  const bool moments = formula.finish == kVariance || formula.finish == kDeviation;
  if (moments || (formula.finish == kMean && formula.divisor == 0)) return nan;
  return specials != specials ? nan : specials;
}

// Finishes a float output whose terms, added plainly, give this infinity or NaN. Needs finite terms
// that cannot overflow that sum.
SB_INLINE bool store_if_not_finite(const Buffers& b, const Reduction& p, const Offsets& at,
                                   double sum) {
  if (p.addend_type != kAny) {
    const double addend =
        to_nearest_double(int(p.addend_type), load_bits(int(p.addend_type), b.in[kAddend] + at.z));
    if (!is_finite(addend)) sum += addend;
  }
  if (is_finite(sum)) return false;
  if (p.formula.finish == kEstimate)
    return write(b.out + at.out, Estimate<double>{sum, 0, 0}), true;
  const FloatFormat format(int(p.formula.type));
  store_bits(int(p.formula.type), b.out + at.out,
             sum != sum ? format.nan() : format.infinity() | format.sign(sum < 0));
  return true;
}

// For jobs that mark their unsettled outputs with a byte each.
SB_INLINE bool is_unsettled(const Buffers& b, const Reduction& p, i64 output) {
  return p.skips_fast_pass || b.scratch<u8>(p.unsettled_at)[output] != 0;
}

template <int T>
SB_INLINE Tally<double, T>& partial(const Buffers& b, const Reduction& p, i64 output, i64 split) {
  return b.scratch<Tally<double, T>>(p.partials_at)[output * p.splits + split];
}

constexpr int kMaxWords = 224;  // both accumulators of a float64 variance

// The accumulators of one output, over p.words() words that start as zeros.
struct ExactTally {
  FixedPoint sum, squares;

  SB_INLINE ExactTally(const Reduction& p, i64* storage, int stride)
      : sum(storage, stride, p.window),
        squares(storage + p.window.words * stride, stride, p.squares_window) {}

  SB_INLINE bool has_squares() const { return squares.words != 0; }
  SB_INLINE void rescan() { sum.rescan(), squares.rescan(); }

  // Writes the carried words, so that many such totals can be added. Leaves the tally cleared.
  SB_INLINE void move_to(i64* words) {
    sum.carry(), squares.carry();
    SB_NO_UNROLL
    for (int i = 0; i < sum.words; ++i) words[i] = sum.signed_word(i);
    SB_NO_UNROLL
    for (int i = 0; i < squares.words; ++i) words[sum.words + i] = squares.signed_word(i);
    clear();
  }

  SB_INLINE void clear() {
    sum.clear();
    if (has_squares()) squares.clear();
  }
};

// Finishes one output from its exact tally, and leaves the words zero.
SB_COLD void store_exact(const Buffers& b, const Reduction& p, Offsets at, ExactTally tally) {
  const int addend_type = int(p.addend_type);
  if (addend_type != kAny) {
    deposit(tally.sum, decode(addend_type, load_bits(addend_type, b.in[kAddend] + at.z)));
  }
  if (p.formula.finish == kWords) return tally.move_to(reinterpret_cast<i64*>(b.out + at.out));
  count_repair(p);
  if (p.formula.finish == kEstimate) {
    write(b.out + at.out, estimate_of_any(tally.sum));
  } else {
    store_bits(int(p.formula.type), b.out + at.out,
               round_result(p.formula, tally.sum, tally.squares));
  }
  tally.clear();
}

// Zeroed words for one thread's accumulators. A step that takes them leaves them zero.
struct Scratch {
  i64* words;
  int stride;
};

}  // namespace sb
