// The sequential shuffle's result, with a thread for each place and no swaps.
//
// Step i leaves at place i what then stood at its partner. That was put there by the latest earlier
// step with the same partner, which is the least such j > i, and is what stood at place j before
// step j; or it is the partner's own number. So each place lists the steps that chose it, in any
// order, and each thread follows these lists. Both the lists and the chains have O(log n) entries.
#include "cuda/grid.h"
#include "jobs/shuffle.h"

using namespace sb;

// The workspace holds the first step of every place, zeroed, and then the successor of every step.
// A step that is its own partner moves nothing and is not listed, so 0 can end a list.
struct Step {
  Spot at;
  u64 *heads, *successors;
  i64 partner;

  SB_INLINE Step(const Buffers& b, const Shuffle& p)
      : at(thread_index(), p.source.rows, p.length),
        heads(b.scratch<u64>(0) + at.run * p.length),
        successors(heads + p.source.rows * p.length) {
    const Stream stream = p.source.open(b, at.run, p.source.origin(b, 0));
    partner = partner_of(stream, at.position, word_at<u64>(stream, at.position, 0));
  }
};

SB_KERNEL(list_steps, Shuffle, kBlock) {
  if (thread_index() >= p.source.rows * p.length) return;
  const Step step(b, p);
  const i64 i = step.at.position;
  if (step.partner != i) step.successors[i] = atomicExch(step.heads + step.partner, u64(i));
}

SB_KERNEL(follow_steps, Shuffle, kBlock) {
  if (thread_index() >= p.source.rows * p.length) return;
  const Step step(b, p);
  i64 place = step.partner;
  for (i64 time = step.at.position;; place = time) {
    i64 least = p.length;
    for (i64 j = i64(step.heads[place]); j != 0; j = i64(step.successors[j])) {
      if (j > time) least = lesser(least, j);
    }
    if (least == p.length) break;
    time = least;
  }
  store_bits(int(p.type), b.out + thread_index() * size_of(int(p.type)), u64(place));
}
