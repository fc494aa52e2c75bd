// Draws by rejection. A thread takes p.share elements, or one line of a Dirichlet draw.
#include "cuda/grid.h"
#include "jobs/rejection.h"

using namespace sb;

template <class Distribution>
SB_INLINE void fill_by_rejection(const Buffers& b, const Fill& p) {
  const int type = int(p.type);
  const Stream origin = p.source.origin(b, 0);
  Stream stream = p.source.open(b, 0, origin);
  auto own = p.distribution<Distribution>(b, {});
  const Range items = Range{0, p.items()}.piece(blockIdx.x, p.share * kBlock);
  SB_NO_UNROLL
  for (i64 item = items.begin + threadIdx.x; item < items.end; item += kBlock) {
    const Spot at(item, p.source.rows, p.row_length);
    if (p.source.rows > 1) stream = p.source.open(b, at.run, origin);
    if (p.rank != 0) own = p.distribution<Distribution>(b, locate(p.axes, p.rank, item));
    const auto next = [&](int part, int attempt) {
      const i64 cell = at.position * Distribution::kParts + part;
      return try_at<typename Distribution::Try>(stream, cell, attempt);
    };
    store_draw(b, type, item, own.draw(type, next));
  }
}

// A try is one long chain of steps, so more resident blocks gain more than a few spills lose.
SB_KERNEL(gamma_draws, Fill, kBlock, 4) { fill_by_rejection<Gamma>(b, p); }
SB_KERNEL(beta_draws, Fill, kBlock) { fill_by_rejection<Beta>(b, p); }
SB_KERNEL(dirichlet_draws, Fill, kBlock, 4) { fill_by_rejection<Component>(b, p); }
SB_KERNEL(poisson_draws, Fill, kBlock, 4) { fill_by_rejection<Poisson>(b, p); }
SB_KERNEL(binomial_draws, Fill, kBlock, 4) { fill_by_rejection<Binomial>(b, p); }

SB_KERNEL(normalise_lines, Simplex, kBlock) {
  if (thread_index() < p.items()) normalise_line(b, p, thread_index());
}
