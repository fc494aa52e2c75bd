// Distinct integers, with a thread for each.
#include "cuda/grid.h"
#include "jobs/subset.h"

using namespace sb;

SB_KERNEL(list_partners, Subset, kBlock) {
  if (thread_index() < p.items()) list_partner(b, p, thread_index());
}

SB_KERNEL(follow_partners, Subset, kBlock) {
  if (thread_index() < p.items()) follow_partner(b, p, thread_index());
}
