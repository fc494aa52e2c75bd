// Sums the long elements on a product's worklist with two-sum, which is far quicker than the exact
// route, and strikes off those that it settles. The operands have one narrow type (SB_ELEMENT).
#include "cuda/one_element.h"
#include "cuda/worklist.h"

using namespace sb;

// A team, which is a warp or a block, takes all the pieces of an element. They lie side by side.
SB_KERNEL(repair_carefully, Reduction, kBlock, 3) {
  const i64 count = lesser(b.scratch<WorkCounts>(0)->pieces, p.worklist.piece_capacity);
  const i64 pieces = ceil_div(p.length, p.worklist.piece_length), teams = thread_count() / p.lanes;
  const Team team(p);
  SB_NO_UNROLL
  for (i64 item = team.index * pieces; item < count; item += teams * pieces) {
    Piece* const first = b.scratch<Piece>(p.worklist.pieces_at) + item;
    const Offsets at = p.locate_output(first->output);
    Tally<double, kProducts> tally = careful_share(b, p, at, {0, p.length}, team.lane);
    merge_team(tally, team.lane);
    if (team.lane.index == 0 && store_estimate(b, p, at, tally) && count_repair(p)) {
      for (i64 k = 0; k < pieces; ++k) first[k].output = -1;
    }
    if (p.lanes > kWarp) __syncthreads();
  }
}
