// A thread for each entry; jobs/grouping.h has the steps.
#include "cuda/grid.h"
#include "jobs/grouping.h"

using namespace sb;

struct AtomicCounter {
  SB_INLINE static i64 next(int type, char* at) {
    if (type == kInt32) return atomicAdd(reinterpret_cast<u32*>(at), 1u);
    return atomic_add(reinterpret_cast<i64*>(at), 1);
  }
};

template <void (*Step)(const Buffers&, const Grouping&, i64)>
SB_INLINE void each_index(const Buffers& b, const Grouping& p) {
  if (thread_index() < p.count) Step(b, p, thread_index());
}

SB_KERNEL(count_keys, Grouping, kBlock) { each_index<count_key<AtomicCounter>>(b, p); }
SB_KERNEL(place_keys, Grouping, kBlock) { each_index<place_key<AtomicCounter>>(b, p); }
SB_KERNEL(take_entries, Grouping, kBlock) { each_index<take_entry>(b, p); }
SB_KERNEL(copy_indices, Grouping, kBlock) { each_index<copy_index>(b, p); }
SB_KERNEL(copy_pointers, Grouping, kBlock) { each_index<copy_pointer>(b, p); }
SB_KERNEL(find_rows, Grouping, kBlock) { each_index<find_row>(b, p); }
SB_KERNEL(diagonal_keys, Grouping, kBlock) { each_index<diagonal_key>(b, p); }
