// The table of reductions, products and arithmetic.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/bins.h"
#include "cpu/blocked.h"
#include "cpu/elementwise.h"
#include "cpu/estimates.h"
#include "cpu/fused.h"
#include "cpu/product.h"
#include "cpu/reduce.h"
#include "cpu/residues.h"
#include "cpu/rows.h"
#include "cpu/scan.h"
#include "cpu/scatter.h"
#include "jobs/grouping.h"

using namespace sb;

// For steps that work on one item: a task is p.share items.
template <auto Step, class P = Reduction>
void each_output(const Buffers& b, const P& p, i64 task) {
  const Range items = Range{0, p.outputs}.piece(task, p.share);
  for (i64 i = items.begin; i < items.end; ++i) Step(b, p, i);
}

i64 exact_items(const Reduction& p) { return p.outputs; }
i64 exact_items(const ExactScan& p) { return p.outputs * pieces_of_line(p); }

template <auto Step, class P = Reduction>
void each_exact(const Buffers& b, const P& p, i64 task) {
  i64 words[kMaxWords] = {};
  const Range items = Range{0, exact_items(p)}.piece(task, p.share);
  for (i64 i = items.begin; i < items.end; ++i) Step(b, p, i, {words, 1});
}

template <void (*Step)(const Buffers&, const Grouping&, i64)>
void each_index(const Buffers& b, const Grouping& p, i64 task) {
  const Buffers buffers = b;
  const Grouping plan = p;
  const Range items = Range{0, p.count}.piece(task, p.share);
  for (i64 i = items.begin; i < items.end; ++i) Step(buffers, plan, i);
}

// Counting steps run as a single task.
struct PlainCounter {
  SB_INLINE static i64 next(int type, char* at) {
    const i64 before = load_index(type, at);
    store_bits(type, at, before + 1);
    return before;
  }
};

void tally_exactly(const Buffers& b, const Reduction& p, i64 task) {
  ExactQueue queue(b, p);
  const Range outputs = Range{0, p.outputs}.piece(task, p.share);
  for (i64 i = outputs.begin; i < outputs.end; ++i) queue.push(p.locate_output(i));
}

}  // namespace

const CpuKernel SB_LEVEL::kCore[] = {
    kernel<tally<kRough>>("tally_rough"),
    kernel<tally<kCompensated>>("tally_compensated"),
    kernel<tally<kCareful>>("tally_careful"),
    kernel<tally_blocked>("tally_blocked"),
    kernel<tally_exactly>("tally_exactly"),
    kernel<each_output<merge_splits>>("merge_splits"),
    kernel<deposit_splits>("deposit_splits"),
    kernel<each_exact<round_splits>>("round_splits"),
    kernel<rows_by_column>("rows_by_column"),
    kernel<rows_by_tile>("rows_by_tile"),
    kernel<each_output<start_splits>>("start_splits"),
    kernel<scan>("scan"),
    kernel<each_exact<total_piece, ExactScan>>("total_pieces"),
    kernel<each_output<start_pieces, ExactScan>>("start_pieces"),
    kernel<each_exact<scan_piece, ExactScan>>("scan_pieces"),
    kernel<multiply_fused>("multiply_fused"),
    kernel<cut_lines>("cut_lines"),
    kernel<finish_product>("finish_product"),
    kernel<survey_product>("survey_product"),
    kernel<survey_moduli>("survey_moduli"),
    kernel<take_all_residues<false>>("narrow_residues"),
    kernel<take_all_residues<true>>("wide_residues"),
    kernel<residue_facts>("residue_facts"),
    kernel<finish_residues>("finish_residues"),
    kernel<finish_fours>("finish_fours"),
    kernel<scatter>("scatter"),
    kernel<each_exact<round_bin, Scatter>>("round_bins"),
    kernel<add_to_bins>("add_to_bins"),
    kernel<each_exact<round_state>>("round_states"),
    kernel<each_exact<merge_state>>("merge_states"),
    kernel<settle_all_estimates>("settle_estimates"),
    kernel<each_index<count_key<PlainCounter>>>("count_keys"),
    kernel<each_index<place_key<PlainCounter>>>("place_keys"),
    kernel<each_index<take_entry>>("take_entries"),
    kernel<each_index<copy_index>>("copy_indices"),
    kernel<each_index<copy_pointer>>("copy_pointers"),
    kernel<each_index<find_row>>("find_rows"),
    kernel<each_index<diagonal_key>>("diagonal_keys"),
    kernel<elementwise>("elementwise"),
    kernel<elementwise_mixed>("elementwise_mixed"),
    {},
};
