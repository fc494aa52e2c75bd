// The absolute values of real elements.
#pragma once

#include "cpu/elementwise.h"
#include "jobs/absolute.h"

namespace sb {

inline void absolute(const Buffers& b, const SlabbedElementwise& p, i64 task) {
  alignas(64) char room[kSlabElements * 8];
  const int size = size_of(int(p.type));
  const Pitch pitch = pitch_of(p.axes, [](const Offsets& all) { return all.x; });
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& at, Slab slab) {
    const char* x = gathered(room, size, b.in[0] + at.x, pitch, slab);
    store_slab(size, b.out + at.out, pitch_of_result(p), slab, true, [&](char* out) {
      with_float_type(int(p.type), [from = x, out, count = slab.count(), own = p.type](auto fixed) {
        const int type = type_or<decltype(fixed)::value>(own), step = size_of(type);
        SB_INDEPENDENT
        for (i64 i = 0; i < count; ++i)
          store_bits(type, out + i * step, absolute_bits(type, load_bits(type, from + i * step)));
      });
    });
  });
}

}  // namespace sb
