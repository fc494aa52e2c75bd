// The absolute values of real elements. A thread takes one.
#include "cuda/grid.h"
#include "jobs/absolute.h"

using namespace sb;

SB_KERNEL(absolute, Elementwise, kBlock) {
  if (thread_index() >= p.count) return;
  const Offsets at = locate(p.axes, p.rank, thread_index());
  store_bits(int(p.type), b.out + at.out, absolute_bits(int(p.type), p.load(b, 0, at.x)));
}
