// How elementwise kernels walk broadcast operands: in slabs over the first two axes, each small
// enough for the first cache. A slab is staged as contiguous floats or doubles, row after row.
// Short lines share a slab, and a transposed operand is read in whole cache lines.
#pragma once

#include "cpu/stage.h"

#include "arith/settle.h"
#include "jobs/layout.h"

namespace sb {

constexpr int kSlabElements = 1024;

// _plans/cpu/slabs.py describes each field.
struct Slabs {
  i64 columns, rows, count, share;
};

struct Slab {
  int columns, rows;

  SB_INLINE int count() const { return columns * rows; }
};

// The bytes from one column of a slab to the next, and from one row to the next.
struct Pitch {
  i64 column, row;

  SB_INLINE bool is_one_line(Slab slab) const {
    return slab.rows == 1 || row == slab.columns * column;
  }
  SB_INLINE bool is_dense(Slab slab, int size) const { return column == size && is_one_line(slab); }
};

// Calls visit(offsets, slab) for each slab of the task. Needs at least two axes.
template <class Axes, class Visit>
SB_INLINE void for_each_slab(const Slabs& slabs, const Axes& axes, i64 rank, i64 task,
                             Visit visit) {
  const Range mine = Range{0, slabs.count}.piece(task, slabs.share);
  const i64 across = ceil_div(axes[0].extent, slabs.columns);
  const i64 down = ceil_div(axes[1].extent, slabs.rows);
  for (i64 index = mine.begin; index < mine.end;) {
    const i64 band = index / across, row = band % down * slabs.rows;
    auto start = advanced(decltype(axes[0].stride){}, axes[1].stride, row);
    for (i64 k = 2, rest = band / down; k < rank; rest /= axes[k++].extent)
      start = advanced(start, axes[k].stride, rest % axes[k].extent);
    const int rows = int(lesser(slabs.rows, axes[1].extent - row));
    for (const i64 end = lesser(mine.end, (band + 1) * across); index < end; ++index) {
      const i64 column = (index - band * across) * slabs.columns;
      visit(advanced(start, axes[0].stride, column),
            Slab{int(lesser(slabs.columns, axes[0].extent - column)), rows});
    }
  }
}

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

// Copies a slab of elements as wide as Word, between any two pitches.
template <class Word>
SB_COLD void copy_words(char* to, Pitch there, const char* from, Pitch here, Slab slab) {
  constexpr int kSize = sizeof(Word), kSide = 16 / kSize;
  const auto copy = [&](int c, int r) {
    write(to + c * there.column + r * there.row, read<Word>(from + c * here.column + r * here.row));
  };
  if (here.is_one_line(slab) && there.is_one_line(slab)) slab = {slab.count(), 1};
  if constexpr (kSize > 1) {
    if (here.row == kSize && here.column != 0 && here.column != kSize && there.column == kSize &&
        slab.rows >= kSide && slab.columns >= kSide) {
      // The last square of either axis may overlap the one before.
      for (int next = 0; next < slab.columns; next += kSide) {
        const int c = lesser(next, slab.columns - kSide);
        // The next slab lies further along the columns, where no prefetcher looks.
        SB_UNROLL
        for (int i = 0; i < kSide; ++i) {
          for (int r = 0; r < slab.rows * kSize; r += 64)
            __builtin_prefetch(from + (c + i + slab.columns) * here.column + r, 0, 2);
        }
        for (int below = 0; below < slab.rows; below += kSide) {
          const int r = lesser(below, slab.rows - kSide);
          transpose_square<Word>(to + c * kSize + r * there.row, there.row,
                                 from + c * here.column + r * kSize, here.column);
        }
      }
      return;
    }
  }
  if (slab.columns < 8) {
    for (int c = 0; c < slab.columns; ++c) {
      for (int r = 0; r < slab.rows; ++r) copy(c, r);
    }
    return;
  }
  for (int r = 0; r < slab.rows; ++r) {
    char* row = to + r * there.row;
    const char* source = from + r * here.row;
    if (there.column == kSize && here.column == kSize) {
      __builtin_memcpy(row, source, slab.columns * kSize);
    } else if (there.column == kSize && here.column == 0) {
      const Word word = read<Word>(source);
      for (int c = 0; c < slab.columns; ++c) write(row + c * kSize, word);
    } else {
      for (int c = 0; c < slab.columns; ++c) copy(c, r);
    }
  }
}

SB_INLINE void copy_slab(int size, char* to, Pitch there, const char* from, Pitch here, Slab slab) {
  if (size == 4) return copy_words<u32>(to, there, from, here, slab);
  if (size == 8) return copy_words<u64>(to, there, from, here, slab);
  if (size == 2) return copy_words<u16>(to, there, from, here, slab);
  copy_words<u8>(to, there, from, here, slab);
}

// The slab's elements side by side: where they are if they lie so, and otherwise in `room`.
SB_INLINE const char* gathered(char* room, int size, const char* from, Pitch pitch, Slab slab) {
  if (pitch.is_dense(slab, size)) return from;
  copy_slab(size, room, {size, slab.columns * size}, from, pitch, slab);
  return room;
}

// The same as floats or doubles. Needs what `convert` needs.
template <class T>
SB_COLD const char* staged(T* room, int type, const char* from, Pitch pitch, Slab slab) {
  char* const to = reinterpret_cast<char*>(room);
  if (type == kTypeOf<T>) return gathered(to, sizeof(T), from, pitch, slab);
  alignas(64) char elements[kSlabElements * 8];
  const char* dense = gathered(elements, size_of(type), from, pitch, slab);
  if (type == kBool) {
    for (int i = 0, count = slab.count(); i < count; ++i) room[i] = dense[i] != 0;
  } else {
    convert(room, type, dense, size_of(type), slab.count());
  }
  return to;
}

// Has fill(to) write a slab's results side by side, and sees that they reach their places.
// Unless `directly`, it writes them aside even where they could go straight there.
template <class Fill>
SB_INLINE void store_slab(int size, char* to, Pitch pitch, Slab slab, bool directly, Fill fill) {
  alignas(64) char elements[kSlabElements * 8];
  directly &= pitch.is_dense(slab, size);
  fill(directly ? to : elements);
  if (!directly) copy_slab(size, to, pitch, elements, {size, slab.columns * size}, slab);
}

}  // namespace sb
