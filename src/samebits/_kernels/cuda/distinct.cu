// Drawing without replacement, as a merge sort that drops what can no longer be among the first.
// Each candidate finds its own place by counting those that precede it.
#include "cuda/grid.h"
#include "jobs/distinct.h"

using namespace sb;

namespace sb {

// Each of a line's `runs` sorted runs has `length` candidates. Up to kWays of them become one run
// of `merged_length`. The last step, which leaves one run, stores the indices instead.
struct Merge {
  Lines lines;
  i64 runs, length, merged_runs, merged_length, from_at, to_at;

  SB_INLINE void place(const Buffers& b, i64 line, i64 run, i64 rank, const Candidate& own) const {
    if (rank >= merged_length) return;
    if (merged_runs == 1) return store_ranked(b, lines, line, rank, own);
    b.scratch<Candidate>(to_at)[(line * merged_runs + run) * merged_length + rank] = own;
  }
};

}  // namespace sb

constexpr int kWays = 4;

// A warp makes a run.
SB_KERNEL(rank_keys, Merge, kBlock) {
  const Lines& lines = p.lines;
  if (thread_index() / kWarp >= lines.count * p.merged_runs) return;
  const Spot at(thread_index() / kWarp, lines.count, p.merged_runs);
  const Spot in_row(at.run, lines.source.rows, lines.in_row);
  const int lane = threadIdx.x % kWarp;
  Candidate own = {-infinity(), at.position * kWarp + lane};
  if (own.index < lines.length) {
    const Stream stream = lines.source.open(b, in_row.run, lines.source.origin(b, 0));
    const Block<u32> block = stream.block(in_row.position * key_blocks(lines) + own.index / 2);
    const char* from = lines.weights(b, at.run) + own.index * lines.stride;
    own.key = key_of(checked_weight(b, int(lines.type), from),
                     open_uniform(lane % 2 ? word_of<u64>(block, 1) : word_of<u64>(block, 0)));
  }
  int rank = 0;
  for (int other = 0; other < kWarp; ++other) {
    rank += Candidate{__shfl_sync(kWholeWarp, own.key, other), other}.precedes({own.key, lane});
  }
  p.place(b, at.run, at.position, rank, own);
}

// A thread for each place of each group of runs. Those past the last run pad its group.
SB_KERNEL(merge_runs, Merge, kBlock) {
  const i64 places = p.merged_runs * kWays * p.length;
  if (thread_index() >= p.lines.count * places) return;
  const Spot in_line(thread_index(), p.lines.count, places), at(in_line.position, 0, p.length);
  const i64 group = at.run / kWays, first = group * kWays;
  if (at.run >= p.runs) {
    return p.place(b, in_line.run, group, in_line.position - first * p.length, {-infinity(), 0});
  }
  const Candidate* line = b.scratch<Candidate>(p.from_at) + in_line.run * p.runs * p.length;
  const Candidate own = line[in_line.position];
  i64 rank = at.position;
  for (i64 run = first; run < lesser(first + kWays, p.runs) && rank < p.merged_length; ++run) {
    if (run == at.run) continue;
    // Earlier runs hold lower indices, so they win ties.
    Range rest = {0, p.length};
    while (rest.size() > 0) {
      const i64 middle = rest.begin + rest.size() / 2;
      const bool precedes =
          Candidate{line[run * p.length + middle].key, run}.precedes({own.key, at.run});
      rest = precedes ? Range{middle + 1, rest.end} : Range{rest.begin, middle};
    }
    rank += rest.begin;
  }
  p.place(b, in_line.run, group, rank, own);
}
