// What the kernels of the Fourier transform share. SB_ELEMENT is the type of a part.
#pragma once

#include "cuda/grid.h"
#include "jobs/fourier.h"

namespace sb::fft {

template <int Type>
struct Part {
  using Real = float;
};
template <>
struct Part<kFloat64> {
  using Real = double;
};
using T = Part<SB_ELEMENT>::Real;
using Number = Complex<T>;

// A team has at least a thread for this many rows, so it can hold its line in registers.
constexpr int kRowsEach = 16;

// A thread's place in the team of one line. A team is neighbouring threads, or `across` the lines.
struct Seat {
  int size, index, team;
  i64 line;  // past the last one, a team works on the last again and stores nothing

  // `lines` is the power of two that a block takes.
  SB_INLINE Seat(int lines, bool across) {
    const int line_bits = 31 - __clz(lines);
    size = kBlock >> line_bits;
    team = across ? threadIdx.x & (lines - 1) : (threadIdx.x << line_bits) / kBlock;
    index = across ? threadIdx.x >> line_bits : threadIdx.x & (size - 1);
    line = i64(blockIdx.x) * lines + team;
  }
};

// Whether each element can move in one access.
SB_INLINE bool is_whole(const Side& side, const char* line) {
  return side.gap == sizeof(T) && side.imaginaries == side.reals &&
         (reinterpret_cast<u64>(line) | side.step) % sizeof(Number) == 0;
}

// x[i] becomes row me.index + i me.size of the line, twisted. From `rows` on it means nothing.
SB_INLINE void load_rows(const Buffers& b, const Pass& p, const Seat& me, int rows,
                         Number (&x)[kRowsEach]) {
  const Offsets at = locate(p.axes, p.rank, lesser(me.line, p.count - 1));
  const char* const from = b.in[0] + at.x;
  const int given = int(lesser(p.source.reals, p.rows));
  if (is_whole(p.source, from)) {
    const char* const first = from + me.index * p.source.step;
    const i64 step = me.size * p.source.step;
    SB_UNROLL
    for (int i = 0; i < kRowsEach; ++i)
      x[i] = me.index + i * me.size < given ? read<Number>(first + i * step) : Number{};
  } else {
    SB_UNROLL
    for (int i = 0; i < kRowsEach; ++i) x[i] = p.source.get<T>(from, me.index + i * me.size);
  }
  if (p.source.conjugates) {
    SB_UNROLL
    for (int i = 0; i < kRowsEach; ++i) x[i] = conjugate(x[i]);
  }
  if (p.twist.highs == 0) return;
  const Number *const low = p.twist.low<T>(b, 0, at.y), *const high = p.twist.high<T>(b, 0, at.y);
  const u32 lows = 1 << p.twist.bits, highs = u32(p.twist.highs);
  SB_UNROLL
  for (int i = 0; i < kRowsEach; ++i) {
    const u32 j = lesser(me.index + i * me.size, rows - 1);
    x[i] = times(times(x[i], low[j * lows]), high[j * highs]);
  }
}

// The line that a team stores.
struct Target {
  const Side& side;
  char* to;
  bool whole;
  T scale;

  SB_INLINE Target(const Buffers& b, const Pass& p, const Seat& me)
      : side(p.target),
        to(b.out + locate(p.axes, p.rank, me.line).out),
        whole(is_whole(side, to)),
        scale(T(p.scale)) {}

  // Needs j < side.reals.
  SB_INLINE void put(i64 j, const Number& x) const {
    const Number value = side.leaving(x, scale);
    whole ? write(to + j * side.step, value) : side.put(to, j, value);
  }
};

}  // namespace sb::fft
