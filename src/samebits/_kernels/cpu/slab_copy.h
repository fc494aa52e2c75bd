// Copies a slab, which is a small box of elements, between any two layouts.
#pragma once

#include "cpu/simd.h"

// No step of the loop reads what another writes.
#ifdef __clang__
#define SB_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define SB_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace sb {

struct Slab {
  int columns, rows, planes;
  bool continues;  // the next slab lies further along the columns

  SB_INLINE int count() const { return columns * rows * planes; }
};

// The bytes from one column of a slab to the next, and likewise for rows and planes.
struct Pitch {
  i64 column, row, plane;

  static SB_INLINE Pitch dense(Slab slab, int size) {
    return {size, size * slab.columns, size * slab.columns * slab.rows};
  }
  SB_INLINE bool joins_rows(Slab slab) const {
    return slab.rows == 1 || row == slab.columns * column;
  }
  SB_INLINE bool is_dense(Slab slab, int size) const {
    return column == size && joins_rows(slab) &&
           (slab.planes == 1 || plane == slab.columns * slab.rows * size);
  }
};

// to[r * to_row + c] = from[c * from_row + r], for a square of 16 bytes a side. Steps are in bytes.
// Interleaving the first half of the vectors with the second, log2(side) times, transposes them.
template <class Word>
SB_INLINE void transpose_square(char* to, i64 to_row, const char* from, i64 from_row) {
  constexpr int kSide = 16 / sizeof(Word);
  using Words __attribute__((vector_size(16))) = Word;
  const auto zip = [](Words x, Words y, auto start) {
    constexpr int k = decltype(start)::value;
    if constexpr (kSide == 2) {
      return Words{x[k], y[k]};
    } else if constexpr (kSide == 4) {
      return Words{x[k], y[k], x[k + 1], y[k + 1]};
    } else {
      return Words{x[k], y[k], x[k + 1], y[k + 1], x[k + 2], y[k + 2], x[k + 3], y[k + 3]};
    }
  };
  Words lines[kSide], zipped[kSide];
  SB_UNROLL
  for (int i = 0; i < kSide; ++i) lines[i] = read<Words>(from + i * from_row);
  SB_UNROLL
  for (int round = 1; round < kSide; round *= 2) {
    SB_UNROLL
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = zip(lines[i], lines[i + kSide / 2], Constant<0>{});
      zipped[2 * i + 1] = zip(lines[i], lines[i + kSide / 2], Constant<kSide / 2>{});
    }
    SB_UNROLL
    for (int i = 0; i < kSide; ++i) lines[i] = zipped[i];
  }
  SB_UNROLL
  for (int i = 0; i < kSide; ++i) write(to + i * to_row, lines[i]);
}

// For elements as wide as Word.
template <class Word>
struct SlabCopy {
  static constexpr int kSize = sizeof(Word), kSide = 16 / kSize;

  char* to;
  const char* from;
  Pitch there, here;
  Slab slab;

  SB_INLINE void run() const {
    const int bytes = slab.columns * kSize;
    if (there.column == kSize && (here.column == kSize || here.column == 0)) {
      if (bytes == 16) return by_rows<16>(16);  // a constant leaves one move a row
      if (bytes >= int(sizeof(Reals))) return by_rows<sizeof(Reals)>(bytes);
      if (bytes >= 16) return by_rows<16>(bytes);
      if (bytes >= 8) return by_rows<8>(bytes);
    }
    if (kSize > 1 && there.column == kSize && here.row == kSize) {
      if (slab.rows == 3 && here.column == 3 * kSize) return by_threes<true>();
      if (slab.columns == 3 && there.row == 3 * kSize) return by_threes<false>();
      if (slab.rows >= kSide && slab.columns >= kSide) return by_squares();
    }
    if (slab.columns >= slab.rows)
      return by_elements(slab.columns, slab.rows, &Pitch::column, &Pitch::row);
    by_elements(slab.rows, slab.columns, &Pitch::row, &Pitch::column);
  }

  template <class Copy>
  SB_INLINE void each_plane(Copy copy) const {
    for (int k = 0; k < slab.planes; ++k) copy(to + k * there.plane, from + k * here.plane);
  }

  // The last piece of a row may overlap the one before.
  template <int Bytes>
  SB_INLINE void by_rows(int bytes) const {
    using Piece __attribute__((vector_size(Bytes))) = Word;
    const int last = bytes - Bytes;
    const bool is_stored = here.row == bytes;
    const auto each_row = [&](auto copy) {
      each_plane([&](char* target, const char* source) {
        for (int r = 0; r < slab.rows; ++r) copy(target + r * there.row, source + r * here.row);
      });
    };
    if (here.column == 0) {
      return each_row([&](char* target, const char* source) {
        const Piece piece = Piece{} + read<Word>(source);
        for (int at = 0; at < last; at += Bytes) write(target + at, piece);
        write(target + last, piece);
      });
    }
    each_row([&](char* target, const char* source) {
      for (int at = 0; Bytes == sizeof(Reals) && slab.continues && at < bytes; at += 64)
        fetch((is_stored ? target : source) + bytes + at);
      for (int at = 0; at < last; at += Bytes) write(target + at, read<Piece>(source + at));
      write(target + last, read<Piece>(source + last));
    });
  }

  // The last square of either axis may overlap the one before. Each stretch of the source is
  // fetched to its end, which may lie in one more cache line.
  SB_INLINE void by_squares() const {
    const i64 ahead = slab.continues ? slab.columns * here.column : slab.rows * kSize;
    for (int next = 0; next < slab.columns; next += kSide) {
      const int c = lesser(next, slab.columns - kSide);
      each_plane([&](char* target, const char* source) {
        for (int at = 0; at < slab.rows * kSize + 48; at += 64) {
          SB_UNROLL
          for (int i = 0; i < kSide; ++i) fetch(source + (c + i) * here.column + ahead + at);
        }
        for (int below = 0; below < slab.rows; below += kSide) {
          const int r = lesser(below, slab.rows - kSide);
          if constexpr (kSize > 1) {
            transpose_square<Word>(target + c * kSize + r * there.row, there.row,
                                   source + c * here.column + r * kSize, here.column);
          }
        }
      });
    }
  }

  // Parts or joins the three channels of an image, which are too few for a square.
  template <bool Parts>
  SB_INLINE void by_threes() const {
    each_plane([&](char* target, const char* source) {
      const i64 length = Parts ? slab.columns : slab.rows, step = Parts ? there.row : here.column;
      SB_INDEPENDENT
      for (i64 i = 0; i < length; ++i) {
        SB_UNROLL
        for (int k = 0; k < 3; ++k) {
          const i64 joined = (3 * i + k) * kSize, parted = i * kSize + k * step;
          write(target + (Parts ? parted : joined), read<Word>(source + (Parts ? joined : parted)));
        }
      }
    });
  }

  SB_INLINE void by_elements(int length, int lines, i64 Pitch::* along, i64 Pitch::* across) const {
    each_plane([&](char* target, const char* source) {
      for (int line = 0; line < lines; ++line, target += there.*across, source += here.*across) {
#pragma GCC unroll 4
        for (int i = 0; i < length; ++i)
          write(target + i * there.*along, read<Word>(source + i * here.*along));
      }
    });
  }

  // The rows of a slab are more streams than the processor follows by itself.
  static SB_INLINE void fetch(const char* of_next_slab) { __builtin_prefetch(of_next_slab, 0, 2); }
};

template <class Word>
SB_COLD void copy_words(char* to, Pitch there, const char* from, Pitch here, Slab slab) {
  if (here.joins_rows(slab) && there.joins_rows(slab)) slab.columns *= slab.rows, slab.rows = 1;
  SlabCopy<Word>{to, from, there, here, slab}.run();
}

// The two must not overlap.
SB_INLINE void copy_slab(int size, char* to, Pitch there, const char* from, Pitch here, Slab slab) {
  if (size == 4) return copy_words<u32>(to, there, from, here, slab);
  if (size == 8) return copy_words<u64>(to, there, from, here, slab);
  if (size == 2) return copy_words<u16>(to, there, from, here, slab);
  copy_words<u8>(to, there, from, here, slab);
}

}  // namespace sb
