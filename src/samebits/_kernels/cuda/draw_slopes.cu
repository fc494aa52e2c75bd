// The gradients of gamma and Dirichlet draws, with a thread for each element.
#include "cuda/grid.h"
#include "jobs/slopes.h"

using namespace sb;

SB_KERNEL(write_slopes, Slopes, kBlock) {
  if (thread_index() < p.items()) write_slope(b, p, thread_index());
}
