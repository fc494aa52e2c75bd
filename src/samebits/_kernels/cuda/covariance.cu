// Factors of covariance matrices: a block for each, or a thread for each if they are small.
#include "cuda/grid.h"
#include "jobs/covariance.h"

using namespace sb;

struct WholeBlock {
  static constexpr int kSize = kBlock;
  int index;

  SB_INLINE void wait() const { __syncthreads(); }
};

SB_KERNEL(factorise_by_blocks, Covariance, kBlock) {
  Factoriser<WholeBlock>(b, p, blockIdx.x, blockIdx.x, {int(threadIdx.x)}).run();
}

SB_KERNEL(factorise_by_threads, Covariance, kBlock) {
  if (thread_index() < p.items()) Factoriser<Alone>(b, p, thread_index(), thread_index(), {}).run();
}
