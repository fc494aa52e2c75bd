// pow with an integer result. A thread takes one element.
#include "cuda/grid.h"
#include "jobs/integer_power.h"

using namespace sb;

SB_KERNEL(raise_integers, Evaluation, kBlock) {
  if (thread_index() < p.count) integer_power_at(b, p, locate(p.axes, p.rank, thread_index()));
}
