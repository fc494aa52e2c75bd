// The exact route of reductions and sparse rows, for one kind of terms (SB_TERMS) and one element
// type (SB_ELEMENT): a thread for each short output on the worklist, and a block for each piece of
// a long one.
#include "cuda/worklist.h"
#include "jobs/tables.h"

namespace sb {

// Shared memory has native 32-bit atomics only, so a word is added in halves with the carry.
struct SharedSink {
  i64* word;
  int stride, base;

  template <int N>
  SB_INLINE void add(int first, const i64 (&pieces)[N]) const {
    SB_UNROLL
    for (int i = 0; i < N; ++i) {
      u32* halves = reinterpret_cast<u32*>(word + (first + i) * stride);
      const u32 low = u32(pieces[i]);
      const u32 high = u32(pieces[i] >> 32) + (atomicAdd(halves, low) + low < low);
      if (high != 0) atomicAdd(halves + 1, high);
    }
  }
};

constexpr int kLoads = SB_ELEMENT == kAny ? 2 : 8;

SB_INLINE void finish_in_thread(const Buffers& b, const Reduction& p, i64 output, Scratch scratch) {
  const Offsets at = p.locate_output(output);
  ExactTally tally(p, scratch.words, scratch.stride);
  deposit_terms<SB_ELEMENT, SB_TERMS, kLoads>(b, p, at, terms_of(b, p, at), {0, 1}, tally.sum,
                                              tally.squares);
  store_exact(b, p, at, tally);
}

// Leaves the block's total of `range` in `total`, and the accumulators in shared memory zero.
SB_INLINE void total_range(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                           int slots, i64* total) {
  i64* mine = dynamic_words + (threadIdx.x & (slots - 1));
  SharedSink sum = {mine, slots, int(p.window.base)};
  SharedSink squares = {mine + p.window.words * slots, slots, int(p.squares_window.base)};
  deposit_terms<SB_ELEMENT, SB_TERMS, kLoads>(b, p, at, range, {int(threadIdx.x), kSmallBlock}, sum,
                                              squares);
  __syncthreads();
  for (int i = threadIdx.x; i < p.words(); i += kSmallBlock) {
    i64 word = 0;
    for (int k = 0; k < slots; ++k) {
      i64& part = dynamic_words[i * slots + ((i + k) & (slots - 1))];  // rotated across the banks
      word += part, part = 0;
    }
    total[i] = word;
  }
}

// Publishes this piece's total. The block that publishes last gets the output's, and true.
SB_INLINE bool join_pieces(const Buffers& b, const Reduction& p, const Piece& piece, i64 pieces,
                           i64* total) {
  __shared__ bool is_last;
  i64* partials = b.scratch<i64>(p.worklist.partials_at) + piece.first_partial * p.words();
  for (int i = threadIdx.x; i < p.words(); i += kSmallBlock) {
    partials[piece.index * p.words() + i] = total[i];
    total[i] = 0;
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = i64(atomic_add(b.scratch<i64>(p.worklist.tickets_at) + piece.first_partial, 1)) ==
              pieces - 1;
  }
  __syncthreads();
  if (!is_last) return false;
  __threadfence();
  for (int i = threadIdx.x; i < p.words(); i += kSmallBlock) {
    const WordSum sum = sum_word(p, partials, pieces, p.words(), i);
    atomic_add(total + i, sum.own);
    if (sum.next != 0) atomic_add(total + i + 1, sum.next);
  }
  return true;
}

SB_INLINE void finish_pieces(const Buffers& b, const Reduction& p, i64 count) {
  __shared__ i64 total[kMaxWords];
  const int slots = int(lesser<i64>(p.slots, kWarp));
  __syncthreads();
  for (int i = threadIdx.x; i < p.words() * slots; i += kSmallBlock) dynamic_words[i] = 0;
  SB_NO_UNROLL
  for (i64 item = blockIdx.x; item < count; item += gridDim.x) {
    const Piece piece = b.scratch<Piece>(p.worklist.pieces_at)[item];
    if (piece.output < 0) continue;
    const Offsets at = p.locate_output(piece.output);
    const Range terms = terms_of(b, p, at);
    const i64 pieces = ceil_div(terms.size(), p.worklist.piece_length);
    __syncthreads();
    total_range(b, p, at, terms.piece(piece.index, p.worklist.piece_length), slots, total);
    if (pieces > 1 && !join_pieces(b, p, piece, pieces, total)) continue;
    __syncthreads();
    if (threadIdx.x == 0) {
      ExactTally tally(p, total, 1);
      tally.rescan();
      store_exact(b, p, at, tally);
    }
  }
}

}  // namespace sb

SB_KERNEL(finish_exactly, Reduction, sb::kSmallBlock, 6) {
  using namespace sb;
  const WorkCounts counts = *b.scratch<WorkCounts>(0);
  const i64 shorts = lesser(counts.short_outputs, p.outputs);
  const i64 pieces = lesser(counts.pieces, p.worklist.piece_capacity);
  // With this many outputs of one length, a thread for each keeps the device busy at less cost.
  const bool crowded = !p.is_sparse() && counts.partials == 0 && pieces >= gridDim.x * p.slots / 2;
  for_each_with_scratch(p, crowded ? pieces : shorts, [&](i64 item, Scratch scratch) {
    const i64 output = crowded ? b.scratch<Piece>(p.worklist.pieces_at)[item].output
                               : b.scratch<i64>(p.worklist.short_outputs_at)[item];
    if (output >= 0) finish_in_thread(b, p, output, scratch);
  });
  if (!crowded && blockIdx.x < pieces) finish_pieces(b, p, pieces);
}
