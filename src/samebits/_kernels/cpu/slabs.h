// How elementwise kernels walk broadcast operands: in slabs over the first three axes, each small
// enough for the first cache. A slab is staged as contiguous floats or doubles, row after row.
// Short lines share a slab, and a transposed operand is read in whole cache lines.
#pragma once

#include "cpu/slab_copy.h"
#include "cpu/stage.h"

#include "arith/settle.h"
#include "jobs/layout.h"

namespace sb {

constexpr int kSlabElements = 1024;

// _plans/cpu/slabs.py describes each field.
struct Slabs {
  i64 columns, rows, planes, count, share;
};

// The pitch of one operand or of the result, which `of` picks from an axis's strides.
template <class Axes, class Of>
SB_INLINE Pitch pitch_of(const Axes& axes, Of of) {
  return {of(axes[0].stride), of(axes[1].stride), of(axes[2].stride)};
}

// Calls visit(offsets, slab) for each slab of the task. Needs at least three axes.
template <class Axes, class Visit>
SB_INLINE void for_each_slab(const Slabs& slabs, const Axes& axes, i64 rank, i64 task,
                             Visit visit) {
  const Range mine = Range{0, slabs.count}.piece(task, slabs.share);
  const i64 across = ceil_div(axes[0].extent, slabs.columns);
  const i64 down = ceil_div(axes[1].extent, slabs.rows);
  const i64 deep = ceil_div(axes[2].extent, slabs.planes);
  for (i64 index = mine.begin; index < mine.end;) {
    const i64 band = index / across, layer = band / down;
    const i64 row = band % down * slabs.rows, plane = layer % deep * slabs.planes;
    auto start = advanced(decltype(axes[0].stride){}, axes[1].stride, row);
    start = advanced(start, axes[2].stride, plane);
    for (i64 k = 3, rest = layer / deep; k < rank; rest /= axes[k++].extent)
      start = advanced(start, axes[k].stride, rest % axes[k].extent);
    const int rows = int(lesser(slabs.rows, axes[1].extent - row));
    const int planes = int(lesser(slabs.planes, axes[2].extent - plane));
    for (const i64 end = lesser(mine.end, (band + 1) * across); index < end; ++index) {
      const i64 column = (index - band * across) * slabs.columns;
      visit(advanced(start, axes[0].stride, column),
            Slab{int(lesser(slabs.columns, axes[0].extent - column)), rows, planes,
                 column + slabs.columns < axes[0].extent});
    }
  }
}

// The slab's elements side by side: where they are if they lie so, and otherwise in `room`.
SB_INLINE const char* gathered(char* room, int size, const char* from, Pitch pitch, Slab slab) {
  if (pitch.is_dense(slab, size)) return from;
  copy_slab(size, room, Pitch::dense(slab, size), from, pitch, slab);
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
  if (!directly) copy_slab(size, to, pitch, elements, Pitch::dense(slab, size), slab);
}

}  // namespace sb
