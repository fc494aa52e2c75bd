// The Fourier transform. A block takes a few lines through shared memory, each with a team of its
// threads, and the butterflies of a stage work in place, so one barrier a stage is enough.
#include "cuda/fourier.h"

namespace sb::fft {

constexpr int kPairsEach = 9;  // 16 rows have at most 16 * 6 / 11 pairs of outputs, at radix 11

// Exact for numbers and divisors below 2^15.
struct Divisor {
  u32 inverse;

  SB_INLINE explicit Divisor(int divisor) : inverse(0x80000000u / divisor + 1) {}
  SB_INLINE int into(int number) const { return int(u64(u32(number)) * inverse >> 31); }
};

// A seat, with its line's rows in shared memory.
struct Member : Seat {
  int start;

  SB_INLINE Member(const Pass& p, bool across)
      : Seat(int(p.together), across), start(team * int(p.rows)) {}

  // Mixing in the higher digits spreads strides of 16 and 256 over the banks.
  SB_INLINE Number& operator[](int row) const {
    const int at = start + row;
    return reinterpret_cast<Number*>(dynamic_words)[at ^ ((at >> 4 ^ at >> 8) & 15)];
  }
};

SB_INLINE void load(const Buffers& b, const Pass& p) {
  const Member me(p, p.across_source);
  const int rows = int(p.rows);
  Number x[kRowsEach];
  load_rows(b, p, me, rows, x);
  SB_UNROLL
  for (int i = 0; i < kRowsEach; ++i) {
    const int j = me.index + i * me.size;
    if (j < rows) me[table_at<int>(b, p.places_at)[j]] = x[i];
  }
  __syncthreads();
}

SB_INLINE void store(const Buffers& b, const Pass& p) {
  const Member me(p, p.across_target);
  if (me.line >= p.count) return;
  const Target target(b, p, me);
  for (int j = me.index; j < int(p.target.reals); j += me.size) target.put(j, me[j]);
}

SB_INLINE void run_step(const Buffers& b, const Step& step, const Member& me, const int* places) {
  if (step.items == 0) return;
  const auto element = [&](i64 j) -> Number& { return me[places ? places[j] : int(j)]; };
  SB_NO_UNROLL
  for (int item = me.index; item < step.items; item += me.size)
    take_step<T, T>(b, step, item, element, [&](i64 j, const Number& x) { element(j) = x; });
  __syncthreads();
}

// The products go to their places for the second transform, so all are read before any is written.
SB_INLINE void filter(const Buffers& b, const Pass& p, const Member& me) {
  const Step step = {kFilter, 0, 0, p.filter.table_at, 0};
  const int length = int(p.length);
  Number held[kRowsEach];
  SB_UNROLL
  for (int i = 0; i < kRowsEach; ++i) {
    take_step<T, T>(
        b, step, lesser(me.index + i * me.size, length - 1), [&](i64 j) { return me[int(j)]; },
        [&](i64, const Number& x) { held[i] = x; });
  }
  __syncthreads();
  SB_UNROLL
  for (int i = 0; i < kRowsEach; ++i) {
    const int j = me.index + i * me.size;
    if (j < length) me[table_at<int>(b, p.places_at)[j]] = held[i];
  }
  __syncthreads();
}

// A prime too large for one thread's registers: an item is one pair of legs of one butterfly.
SB_INLINE void large_butterflies(const Number* twiddles, const Number* roots, int radix, int done,
                                 int length, const Member& me) {
  const int butterflies = length / radix, items = butterflies * (radix / 2 + 1);
  const Divisor by_done(done), by_butterflies(butterflies);
  const auto each_item = [&](auto body) {
    SB_NO_UNROLL
    for (int item = me.index, turn = 0; item < items; item += me.size, ++turn) {
      const int j = by_butterflies.into(item), which = item - j * butterflies;
      const int block = by_done.into(which), k = which - block * done;
      body(turn, j, k, [&](int i) -> Number& { return me[(block * radix + i) * done + k]; });
    }
  };
  each_item([&](int, int j, int k, auto leg) {
    if (j == 0) return;
    const Mirrored<T> terms = odd_terms(twiddles, radix, done, k, j, leg(j), leg(radix - j));
    leg(j) = terms.low, leg(radix - j) = terms.high;
  });
  __syncthreads();
  Mirrored<T> held[kPairsEach];
  each_item(
      [&](int turn, int j, int, auto leg) { held[turn] = odd_outputs<T>(radix, j, roots, leg); });
  __syncthreads();
  each_item([&](int turn, int j, int, auto leg) {
    leg(j) = held[turn].low;
    if (j > 0) leg(radix - j) = held[turn].high;
  });
}

SB_INLINE void run_stage(const Buffers& b, const Stage& stage, int length, const Member& me) {
  const Number* const twiddles = table_at<Number>(b, stage.twiddles_at);
  const Number* const roots = table_at<Number>(b, stage.roots_at);
  const int done = int(stage.done);
  with_radix(stage.radix, [&](auto fixed) {
    constexpr int kRadix = decltype(fixed)::value;
    if constexpr (kRadix == 0) {
      large_butterflies(twiddles, roots, int(stage.radix), done, length, me);
    } else {
      const Divisor by_done(done);
      SB_NO_UNROLL
      for (int which = me.index; which < length / kRadix; which += me.size) {
        const int block = by_done.into(which), k = which - block * done;
        const int first = block * kRadix * done + k;
        small_butterfly<kRadix, T>(twiddles, roots, done, k,
                                   [&](int j) -> Number& { return me[first + j * done]; });
      }
    }
  });
  __syncthreads();
}

}  // namespace sb::fft

using namespace sb;

SB_KERNEL(fourier_pass, fft::Pass, kBlock, SB_ELEMENT == kFloat64 ? 2 : 4) {
  fft::load(b, p);
  const fft::Member me(p, false);
  SB_NO_UNROLL
  for (int i = 0; i < 2; ++i) fft::run_step(b, p.before[i], me, fft::table_at<int>(b, p.places_at));
  SB_NO_UNROLL
  for (int round = 0; round <= (p.filter.items > 0); ++round) {
    if (round > 0) fft::filter(b, p, me);
    SB_NO_UNROLL
    for (int s = 0; s < p.stage_count; ++s) fft::run_stage(b, p.stages[s], int(p.length), me);
  }
  SB_NO_UNROLL
  for (int i = 0; i < 2; ++i) fft::run_step(b, p.after[i], me, nullptr);
  fft::store(b, p);
}

SB_KERNEL(fourier_sweep, fft::Sweep, kBlock) {
  if (thread_index() >= p.count * p.step.items) return;
  const u64 inner = p.across ? p.count : p.step.items;
  const i64 slow = u64(thread_index()) / inner, fast = thread_index() - slow * inner;
  const Offsets line = locate(p.axes, p.rank, p.across ? fast : slow);
  fft::sweep_item<fft::T>(b, p, line, p.across ? slow : fast);
}

SB_KERNEL(fourier_tables, fft::Tables, kBlock) { fft::fill_entry<fft::T>(b, p, thread_index()); }
