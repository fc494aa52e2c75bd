// The Fourier transform's parameters, and its steps on one item. _plans.work.fourier lays them
// out. Data goes from the first input to the output, and offsets named `_at` are into the tables,
// which are the second input.
#pragma once

#include "arith/fourier/roots.h"
#include "jobs/layout.h"

namespace sb::fft {

constexpr int kMaxStages = 8, kMaxTables = 24;
constexpr int kRealSpan = 4096;  // a real transform's root is one within a span times one between

// Tables.

enum Content : int { kRoots, kChirpRoots, kPlaces };

// kRoots: entry (row, column) is the root of power (first + row) column step.
// kChirpRoots: entry j is the root of power j^2.
// kPlaces: entry j is the int at which element j must lie for stages of these radices, in place.
struct Table {
  i64 content, at, entries, columns, order, first, step;
  int radices[kMaxStages];
};

struct Tables {
  i64 share, force_exact;
  Table tables[kMaxTables];
};

// `item` counts through the entries of one table after another.
template <class T>
SB_INLINE void fill_entry(const Buffers& b, const Tables& p, i64 item) {
  int which = 0;
  while (which < kMaxTables && item >= p.tables[which].entries) item -= p.tables[which++].entries;
  if (which == kMaxTables) return;
  const Table& table = p.tables[which];
  if (table.content == kPlaces) {
    int rest = int(item), span = int(table.order), place = 0;
    for (int s = kMaxStages - 1; s >= 0; --s) {
      const int radix = greater(table.radices[s], 1);
      span /= radix, place += rest % radix * span, rest /= radix;
    }
    return write<int>(b.out + table.at + 4 * item, item < table.order ? place : int(item));
  }
  const u64 row = u64(item) / u64(table.columns), column = item - row * table.columns;
  const u64 power = column * (table.content == kRoots ? (table.first + row) * table.step : column);
  write(b.out + table.at + item * sizeof(Complex<T>),
        root_of_unity<T>(power, table.order, p.force_exact));
}

template <class Entry>
SB_INLINE const Entry* table_at(const Buffers& b, i64 at) {
  return reinterpret_cast<const Entry*>(b.in[1] + at);
}

// Reading and writing.

// Where a line's elements lie. Only the first `reals` of them have a real part in memory, and the
// first `imaginaries` an imaginary one, `gap` bytes on. Missing parts are zero, or are not written.
struct Side {
  i64 step, gap, reals, imaginaries, conjugates;

  template <class T>
  SB_INLINE Complex<T> get(const char* line, i64 j) const {
    return {j < reals ? read<T>(line + j * step) : 0,
            j < imaginaries ? read<T>(line + j * step + gap) : 0};
  }

  template <class T>
  SB_INLINE void put(char* line, i64 j, const Complex<T>& x) const {
    if (j < reals) write(line + j * step, x.re);
    if (j < imaginaries) write(line + j * step + gap, x.im);
  }

  template <class V>
  SB_INLINE Complex<V> entering(const Complex<V>& x) const {
    return conjugates ? conjugate(x) : x;
  }

  // Processors differ in the NaNs that they make, so each becomes the one quiet NaN.
  template <class T, class V>
  SB_INLINE Complex<V> leaving(Complex<V> x, T scale) const {
    const u64 bits = FloatFormat(sizeof(T) == 4 ? kFloat32 : kFloat64).nan();
    const V nan = spread<V>(sizeof(T) == 4 ? T(bit_cast<float>(u32(bits))) : T(real_of(bits)));
    x = {x.re * scale, x.im * scale};
    if (conjugates) x = conjugate(x);
    return {x.re == x.re ? x.re : nan, x.im == x.im ? x.im : nan};
  }
};

// Along the axes, x is the source's offset, `out` the target's, and y the index of a Twist.
struct Lines {
  i64 count, share, rank;
  Axis axes[kMaxAxes];
  Side source, target;
  double scale;
};

// Steps before, between and after the butterflies.

enum Action : int {
  kCopy,
  kMirror,    // extends half a spectrum to the whole
  kTrim,      // makes a spectrum's first element real
  kTangle,    // half a spectrum of length 2 m becomes m complex numbers
  kUntangle,  // the reverse
  kChirp,     // Bluestein's three products
  kFilter,
  kUnchirp,
  kWrap,  // lays out the chirp that Bluestein's method convolves with
};

// An item reads and writes only its own one or two elements, so a step can work in place.
// `length` is that of the complex transform.
struct Step {
  i64 action, items, length, table_at, spans_at;
};

template <class T, class V, class Get, class Put>
SB_INLINE void take_step(const Buffers& b, const Step& step, i64 j, Get get, Put put) {
  const Complex<T>* table = table_at<Complex<T>>(b, step.table_at);
  const i64 opposite = step.length - j;
  if (step.action == kWrap) {
    const i64 distance = lesser(j, step.items - j);
    return put(j, distance < step.length ? spread<V>(conjugate(table[distance])) : Complex<V>{});
  }
  Complex<V> x = get(j);
  if (step.action == kTangle || step.action == kUntangle) {
    const bool tangles = step.action == kTangle;
    Complex<V> y = get(j == 0 && !tangles ? 0 : opposite);
    if (j == 0 && tangles) x.im = y.im = V{};
    Complex<T> root = table[j % kRealSpan];
    if (j >= kRealSpan) root = times(root, table_at<Complex<T>>(b, step.spans_at)[j / kRealSpan]);
    const Mirrored<V> pair = real_butterfly(x, y, root);
    x = tangles ? pair.high : pair.low, y = conjugate(tangles ? pair.low : pair.high);
    if (j == 0 && !tangles) x.im = y.im = V{};
    if (opposite != j && (j > 0 || !tangles)) put(opposite, y);
  } else if (step.action == kMirror || step.action == kTrim) {
    if (j == 0 || j == opposite) {
      x.im = V{};
    } else if (step.action == kMirror) {
      put(opposite, conjugate(x));
    }
  } else if (step.action == kChirp && j >= step.length) {
    x = Complex<V>{};
  } else if (step.action != kCopy) {
    x = times(step.action == kUnchirp ? conjugate(x) : x, spread<V>(table[j]));
    if (step.action == kFilter) x = conjugate(x);
  }
  put(j, x);
}

// One step on lines that are too long for a tile.
struct Sweep : Lines {
  Step step;
  i64 across;  // whether neighbouring items are on neighbouring lines
};

template <class T>
SB_INLINE void sweep_item(const Buffers& b, const Sweep& p, const Offsets& line, i64 item) {
  take_step<T, T>(
      b, p.step, item,
      [&](i64 j) { return p.source.entering(p.source.get<T>(b.in[0] + line.x, j)); },
      [&](i64 j, const Complex<T>& x) {
        p.target.put(b.out + line.out, j, p.target.leaving(x, T(p.scale)));
      });
}

// Butterflies.

// Joins `radix` neighbouring transforms of length `done`. The twiddle of element k of transform j
// is entry (j - 1) done + k.
struct Stage {
  i64 radix, done, twiddles_at, roots_at;
};

// Before a later section of a long transform, element j of line k is multiplied by entry
// (j, k mod 2^bits) of the low table, and then by entry (j, k >> bits) of the high one.
struct Twist {
  i64 bits, highs, low_at, high_at;

  template <class T>
  SB_INLINE const Complex<T>* low(const Buffers& b, i64 j, i64 k) const {
    return table_at<Complex<T>>(b, low_at) + (j << bits) + (k & ((1 << bits) - 1));
  }
  template <class T>
  SB_INLINE const Complex<T>* high(const Buffers& b, i64 j, i64 k) const {
    return table_at<Complex<T>>(b, high_at) + j * highs + (k >> bits);
  }
};

// Takes each line through fast memory once: `rows` elements, of which `length` are transformed.
// With a filter, the stages run before it and again after it. The steps are, where they have items:
// kMirror or kTangle, and kChirp; kFilter; kUnchirp, and kTrim or kUntangle.
struct Pass : Lines {
  i64 length, rows, places_at, stage_count;
  Stage stages[kMaxStages];
  Twist twist;
  Step before[2], filter, after[2];
  i64 together;  // CPU: vectors of lines in a tile. GPU: lines in a block, a power of two
  i64 across_source, across_target;  // whether neighbouring lines lie closer than a line's elements
};

// Calls body(Constant<radix>) for a butterfly that fits the registers, and otherwise with 0.
template <class Body>
SB_INLINE void with_radix(i64 radix, Body body) {
  if (radix == 16) return body(Constant<16>{});
  if (radix == 8) return body(Constant<8>{});
  if (radix == 4) return body(Constant<4>{});
  if (radix == 2) return body(Constant<2>{});
  if (radix == 3) return body(Constant<3>{});
  if (radix == 5) return body(Constant<5>{});
  if (radix == 7) return body(Constant<7>{});
  body(Constant<0>{});
}

// Butterfly k of a stage, in place. leg(j) refers to its element j.
template <int Radix, class V, class T, class Leg>
SB_INLINE void small_butterfly(const Complex<T>* twiddles, const Complex<T>* roots, int done, int k,
                               Leg leg) {
  Complex<V> x[Radix], y[Radix];
  SB_UNROLL
  for (int j = 0; j < Radix; ++j) x[j] = leg(j);
  if (done > 1) {
    SB_UNROLL
    for (int j = 1; j < Radix; ++j) x[j] = times(x[j], spread<V>(twiddles[(j - 1) * done + k]));
  }
  butterfly(x, y, roots);
  SB_UNROLL
  for (int j = 0; j < Radix; ++j) leg(j) = y[j];
}

// Terms j and radix - j of butterfly k, for odd_outputs.
template <class V, class T>
SB_INLINE Mirrored<V> odd_terms(const Complex<T>* twiddles, int radix, int done, int k, int j,
                                Complex<V> low, Complex<V> high) {
  if (done > 1) {
    low = times(low, spread<V>(twiddles[(j - 1) * done + k]));
    high = times(high, spread<V>(twiddles[(radix - j - 1) * done + k]));
  }
  return {low + high, low - high};
}

}  // namespace sb::fft
