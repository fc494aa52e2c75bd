// The passes of the Fourier transform whose length is a power of two, in Stockham's order. These
// are the butterflies of fourier.cu, but a line stays in its team's registers, and goes through
// shared memory only between stages. SB_RADICES lists the stages of this module's length.
//
// Before each stage, and after the last, x[i] is row me.index + i me.size.
#include "cuda/fourier.h"

namespace sb::fft {

constexpr u32 kBanks = 128 / sizeof(Number);

template <int Length, int FirstRadix>
struct Tile {
  static constexpr int kTeam = Length / kRowsEach, kLines = kBlock / kTeam;

  // Mixing in the next digit spreads the first stage's outputs over the banks.
  static SB_INLINE constexpr u32 mixed(u32 row) { return row ^ row / FirstRadix % kBanks; }

  // A row's place in shared memory. The team's bits, reversed, spread the lines over the banks.
  static SB_INLINE u32 place_of(const Seat& me, u32 row) {
    u32 reversed = 0;
    SB_UNROLL
    for (u32 bit = 1; bit < kBanks && bit < kLines; bit *= 2)
      reversed |= me.team & bit ? kBanks / 2 / bit : 0;
    return me.team * Length + (mixed(row) ^ reversed);
  }

  // The element `rows` further on, for a number that shares no bit with the place's own row.
  static SB_INLINE Number& at(u32 place, u32 rows = 0) {
    const u32 low = mixed(rows) % kBanks;
    return (reinterpret_cast<Number*>(dynamic_words) + (place ^ low))[mixed(rows) - low];
  }

  // A thread's butterfly u has the legs x[u], x[u + kEach], ...
  template <int Done, int Radix>
  static SB_INLINE void butterflies(const Number* twiddles, const Seat& me,
                                    Number (&x)[kRowsEach]) {
    constexpr int kEach = kRowsEach / Radix;
    SB_UNROLL
    for (int u = 0; u < kEach; ++u) {
      small_butterfly<Radix, T, T>(twiddles + u32(me.index) % Done, nullptr, Done, u * kTeam % Done,
                                   [&](int j) -> Number& { return x[u + j * kEach]; });
    }
  }

  // Leaves the outputs of a stage in shared memory, in the order of their rows.
  template <int Done, int Radix>
  static SB_INLINE void share(const Seat& me, const Number (&x)[kRowsEach]) {
    constexpr int kEach = kRowsEach / Radix;
    const auto first_row = [](u32 which) { return which / Done * Done * Radix + which % Done; };
    const u32 place = place_of(me, first_row(me.index));
    if (Done > 1) __syncthreads();
    SB_UNROLL
    for (int i = 0; i < kRowsEach; ++i)
      at(place, first_row(i % kEach * kTeam) + i / kEach * Done) = x[i];
    __syncthreads();
  }

  static SB_INLINE void store(const Buffers& b, const Pass& p, const Seat& me,
                              const Number (&x)[kRowsEach]) {
    if (me.line >= p.count) return;
    const Target target(b, p, me);
    SB_UNROLL
    for (int i = 0; i < kRowsEach; ++i) target.put(i64(me.index) + i * kTeam, x[i]);
  }

  static SB_INLINE void untangle(const Buffers& b, const Pass& p, const Seat& me) {
    if (me.line >= p.count) return;
    const Target target(b, p, me);
    const Step step = {kUntangle, 0, Length, p.after[1].table_at, 0};
    SB_NO_UNROLL
    for (u32 item = me.index; item <= Length / 2; item += kTeam) {
      take_step<T, T>(
          b, step, item, [&](i64 j) { return at(place_of(me, u32(j))); },
          [&](i64 j, const Number& value) { target.put(j, value); });
    }
  }

  template <int Index, int Done, int Radix, int... Later>
  static SB_INLINE void stages(const Buffers& b, const Pass& p, const Seat& me,
                               Number (&x)[kRowsEach]) {
    butterflies<Done, Radix>(table_at<Number>(b, p.stages[Index].twiddles_at), me, x);
    if constexpr (sizeof...(Later) > 0) {
      share<Done, Radix>(me, x);
      const Seat next(kLines, p.across_target);
      const u32 place = place_of(next, next.index);
      SB_UNROLL
      for (int i = 0; i < kRowsEach; ++i) x[i] = at(place, i * kTeam);
      stages<Index + 1, Done * Radix, Later...>(b, p, next, x);
    } else if (p.after[1].items == 0) {
      store(b, p, me, x);
    } else {
      share<Done, Radix>(me, x);
      untangle(b, p, me);
    }
  }
};

// Needs no step but kUntangle, and a target that takes every row.
template <int First, int... Later>
SB_INLINE void pass(const Buffers& b, const Pass& p) {
  constexpr int kLength = (First * ... * Later);
  using Own = Tile<kLength, First>;
  const Seat me(Own::kLines, p.across_source);
  Number x[kRowsEach];
  load_rows(b, p, me, kLength, x);
  Own::template stages<0, 1, First, Later...>(b, p, me, x);
}

}  // namespace sb::fft

using namespace sb;

SB_KERNEL(fourier_power, fft::Pass, kBlock, SB_ELEMENT == kFloat64 ? 2 : 4) {
  fft::pass<SB_RADICES>(b, p);
}
