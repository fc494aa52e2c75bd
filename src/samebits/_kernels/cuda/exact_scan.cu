// The exact route of cumsum; jobs/exact_scan.h has the steps.
#include "cuda/grid.h"
#include "jobs/exact_scan.h"

using namespace sb;

SB_KERNEL(total_pieces, ExactScan, kSmallBlock) {
  for_each_with_scratch(p, p.outputs * pieces_of_line(p),
                        [&](i64 item, Scratch scratch) { total_piece(b, p, item, scratch); });
}

// A team for each word of each line.
SB_KERNEL(start_pieces, ExactScan, kBlock) {
  const Team team(p);
  const i64 words = p.outputs * p.window.words;
  if (team.index >= words || !is_unsettled(b, p, team.index / p.window.words)) return;
  exclusive_scan(piece_words(b, p, 0) + team.index, words, pieces_of_line(p), team.lane,
                 [](i64& sum, i64 more) { sum += more; });
}

SB_KERNEL(scan_pieces, ExactScan, kSmallBlock) {
  for_each_with_scratch(p, p.outputs * pieces_of_line(p),
                        [&](i64 item, Scratch scratch) { scan_piece(b, p, item, scratch); });
}
