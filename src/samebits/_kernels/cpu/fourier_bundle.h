// The lines that share one vector, and how they move between memory and a tile's rows.
#pragma once

#include "cpu/fourier_vectors.h"

#include "jobs/fourier.h"

namespace sb::fft {

// V is T or a vector of it. Spare lanes repeat the last line, and so write the same bits again.
template <class T, class V>
struct Bundle {
  static constexpr int kWidth = sizeof(V) / sizeof(T), kPart = sizeof(T);
  static constexpr i64 kUneven = kSignBit;

  Offsets lines[kWidth];
  Offsets stride;  // from lane to lane, or kUneven

  Bundle() = default;
  SB_INLINE Bundle(const Pass& p, i64 first) {
    lines[0] = locate(p.axes, p.rank, first);
    stride = p.axes[0].stride;
    if (kWidth == 1) return;
    const bool is_even = first % p.axes[0].extent + kWidth <= p.axes[0].extent;
    for (int i = 1; i < kWidth; ++i) {
      lines[i] = is_even ? advanced(lines[0], stride, i)
                         : locate(p.axes, p.rank, lesser(first + i, p.count - 1));
    }
    if (!is_even) stride = {kUneven, kUneven, kUneven, kUneven};
  }

  // How vectors can reach a side's elements. Where they cannot, each lane moves its own.
  enum Way { kByLane, kComplexColumns, kPartColumns, kComplexRows, kRealRows };

  static SB_INLINE Way way_to(const Side& side, i64 lane_stride) {
    const bool has_pairs = side.imaginaries > 0 && side.gap == kPart;
    if (lane_stride == 2 * kPart && has_pairs) return kComplexColumns;
    if (lane_stride == kPart) return kPartColumns;
    if (side.step == 2 * kPart && has_pairs) return kComplexRows;
    return side.step == kPart && side.imaginaries == 0 ? kRealRows : kByLane;
  }

  // Where the elements end that have all the side's parts in memory.
  static SB_INLINE i64 whole_end(const Side& side, const Range& rows) {
    return lesser(rows.end, side.imaginaries > 0 ? side.imaginaries : side.reals);
  }

  static SB_INLINE Complex<V> read_pairs(const char* from) {
    const V a = read<V>(from), b = read<V>(from + sizeof(V));
    return {shuffled<kEvens>(a, b), shuffled<kOdds>(a, b)};
  }

  // The processor does not foresee a walk down columns.
  static constexpr int kRowsAhead = 16;

  SB_COLD void load(const Buffers& b, const Pass& p, Range rows, Complex<V>* tile) const {
    const Side side = p.source;
    const int* const places = table_at<int>(b, p.places_at);
    const auto put = [&](i64 j, const Complex<V>& x) { tile[places[j]] = side.entering(x); };
    const char* const first = b.in[0] + lines[0].x;
    i64 j = rows.begin;
    if constexpr (kWidth == 1) {
      for (; j < rows.end; ++j) put(j, side.get<T>(first, j));
    } else {
      const Way way = way_to(side, stride.x);
      const i64 end = whole_end(side, rows);
      for (; (way == kComplexColumns || way == kPartColumns) && j < end; ++j) {
        const char* const from = first + j * side.step;
        prefetch_ahead<2 * sizeof(V), 0>(from + kRowsAhead * side.step);
        if (way == kComplexColumns) {
          put(j, read_pairs(from));
        } else {
          put(j, {read<V>(from), side.imaginaries > 0 ? read<V>(from + side.gap) : V{}});
        }
      }
      const int each = way == kComplexRows ? kWidth / 2 : kWidth;
      for (; (way == kComplexRows || way == kRealRows) && j + each <= end; j += each) {
        V parts[kWidth];
        SB_UNROLL
        for (int i = 0; i < kWidth; ++i) parts[i] = read<V>(b.in[0] + lines[i].x + j * side.step);
        transpose_square(parts);
        if (way == kComplexRows) {
          SB_UNROLL
          for (int i = 0; i < kWidth / 2; ++i) put(j + i, {parts[2 * i], parts[2 * i + 1]});
        } else {
          SB_UNROLL
          for (int i = 0; i < kWidth; ++i) put(j + i, {parts[i], V{}});
        }
      }
      for (; j < lesser(rows.end, side.reals); ++j) {
        T parts[2][kWidth];
        for (int i = 0; i < kWidth; ++i) {
          const Complex<T> one = side.get<T>(b.in[0] + lines[i].x, j);
          parts[0][i] = one.re, parts[1][i] = one.im;
        }
        put(j, read<Complex<V>>(reinterpret_cast<const char*>(parts)));
      }
      for (; j < rows.end; ++j) tile[places[j]] = Complex<V>{};
    }
  }

  SB_COLD void store(const Buffers& b, const Pass& p, Range rows, const Complex<V>* tile) const {
    const Side side = p.target;
    const T scale = T(p.scale);
    const auto get = [&](i64 j) { return side.leaving(tile[j], scale); };
    char* const first = b.out + lines[0].out;
    i64 j = rows.begin;
    if constexpr (kWidth == 1) {
      for (; j < rows.end; ++j) side.put(first, j, get(j));
    } else {
      const Way way = way_to(side, stride.out);
      const i64 end = whole_end(side, rows);
      for (; (way == kComplexColumns || way == kPartColumns) && j < end; ++j) {
        char* const to = first + j * side.step;
        prefetch_ahead<2 * sizeof(V), 0>(to + kRowsAhead * side.step);
        const Complex<V> x = get(j);
        if (way == kComplexColumns) {
          write(to, shuffled<kFirstHalves>(x.re, x.im));
          write(to + sizeof(V), shuffled<kSecondHalves>(x.re, x.im));
        } else {
          write(to, x.re);
          if (side.imaginaries > 0) write(to + side.gap, x.im);
        }
      }
      const int each = way == kComplexRows ? kWidth / 2 : kWidth;
      for (; (way == kComplexRows || way == kRealRows) && j + each <= end; j += each) {
        V parts[kWidth];
        if (way == kComplexRows) {
          SB_UNROLL
          for (int i = 0; i < kWidth / 2; ++i) {
            const Complex<V> x = get(j + i);
            parts[2 * i] = x.re, parts[2 * i + 1] = x.im;
          }
        } else {
          SB_UNROLL
          for (int i = 0; i < kWidth; ++i) parts[i] = get(j + i).re;
        }
        transpose_square(parts);
        SB_UNROLL
        for (int i = 0; i < kWidth; ++i) write(b.out + lines[i].out + j * side.step, parts[i]);
      }
      for (; j < rows.end; ++j) {
        const Complex<V> x = get(j);
        for (int i = 0; i < kWidth; ++i) side.put<T>(b.out + lines[i].out, j, {x.re[i], x.im[i]});
      }
    }
  }

  SB_COLD void twist(const Buffers& b, const Pass& p, Complex<V>* tile) const {
    const Twist twist = p.twist;
    const int* const places = table_at<int>(b, p.places_at);
    const i64 k = lines[0].y;
    const bool shares_high = stride.y == 1 && k >> twist.bits == (k + kWidth - 1) >> twist.bits;
    for (i64 j = 0; j < p.length; ++j) {
      Complex<V> low = spread<V>(*twist.low<T>(b, j, k)), high = spread<V>(*twist.high<T>(b, j, k));
      if constexpr (kWidth > 1) {
        if (shares_high) low = read_pairs(reinterpret_cast<const char*>(twist.low<T>(b, j, k)));
        for (int i = 1; !shares_high && stride.y != 0 && i < kWidth; ++i) {
          const Complex<T>*one = twist.low<T>(b, j, lines[i].y),
                *other = twist.high<T>(b, j, lines[i].y);
          low.re[i] = one->re, low.im[i] = one->im, high.re[i] = other->re, high.im[i] = other->im;
        }
      }
      tile[places[j]] = times(times(tile[places[j]], low), high);
    }
  }
};

}  // namespace sb::fft
