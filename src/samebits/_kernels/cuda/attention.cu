// Attention and its gradients for one narrow type (SB_ELEMENT), through matrices of weights in the
// workspace. docs/attention.md has the method and its bounds.
#include "cuda/attention_products.h"
#include "cuda/attention_rows.h"

namespace sb {

constexpr int kCopyLanes = kTile / 4;

// Sums of 2^16 products of such entries, times a scale of 2^20, are far from float32's overflow.
constexpr float kModerate = 0x1p40f;

struct Copies {
  Heads heads;
  Matrices to[kRoles];
  i64 query_lines, padded_queries, padded_keys, is_backward;
};

// Copies a line to the workspace, with NaN for all its entries if it is `spoilt`. Returns whether
// they were all finite. A value's entries that are not finite become zeros.
SB_INLINE bool copy_line(const Buffers& b, const Copies& p, int role, u32 head, int index,
                         bool spoilt = false) {
  const Heads& h = p.heads;
  const bool exists = index < (role == kKey || role == kValue ? h.keys : h.queries);
  const int count = !exists ? 0 : role == kQuery || role == kKey ? h.width : h.value_width;
  const char* from = h.line(b, role, head, index);
  float* to = p.to[role].of(b, head) + index * p.to[role].pitch;
  bool finite = true, moderate = true;
  for (int first = threadIdx.x % kCopyLanes * 4; first < p.to[role].pitch; first += kTile) {
    const Quad raw = is_whole(b, h, role)
                         ? read_quad<true>(from, 0, first, count)
                         : read_quad<false>(from, h.strides[role].entry, first, count);
    Floats x;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      x.at[i] = widen(raw.bits(i));
      finite &= is_finite(x.at[i]), moderate &= magnitude(x.at[i]) < kModerate;
      if (role == kValue) x.at[i] = finite_or_zero(x.at[i]);
      if (spoilt) x.at[i] = float(not_a_number());
    }
    *reinterpret_cast<Floats*>(to + first) = x;
  }
  if (p.is_backward && !moderate) set_flag(b.scratch<int>(0), 1);
  return finite;
}

struct Rows {
  Heads heads;
  i64 lanes, skipping, padded_queries, padded_keys;
  i64 weights_at, pulls_at, totals_at;
};

// The products read whole steps, so rows are padded with zeros, and rows of zeros follow them.
template <bool Backward>
SB_INLINE void weigh_row(const Buffers& b, const Rows& p) {
  const Heads& h = p.heads;
  const int lanes = int(p.lanes), keys = int(h.keys), lane = threadIdx.x & (lanes - 1);
  const u32 rows = u32(h.queries + kStep - 1) / kStep * kStep;
  const u32 index = lanes == kWarp ? u32(thread_index() / kWarp) : blockIdx.x;
  const u32 head = index / rows;
  const int query = index % rows;
  const i64 first = (head * p.padded_queries + query) * p.padded_keys;
  float *weights = b.scratch<float>(p.weights_at) + first,
        *pulls = b.scratch<float>(p.pulls_at) + first;
  int count = keys, end = (keys + kStep - 1) / kStep * kStep;
  if (skips(b, p.skipping))
    count = lesser(count, query + 1), end = lesser(end, (query / kTile + 1) * kTile);
  if (query >= h.queries) count = 0;
  for (int key = (count + 3) / 4 * 4 + 4 * lane; key < end; key += 4 * lanes) {
    four(weights, key) = {};
    if (Backward) four(pulls, key) = {};
  }
  if (count == 0) return;
  const Row row(b, h, lanes, head, query, weights, count);
  if (Backward) return row.backward(pulls);
  const float total = row.forward();
  if (lane == 0) b.scratch<float>(p.totals_at)[head * h.queries + query] = total;
}

}  // namespace sb

using namespace sb;

// A value that is not finite must not meet a masked weight, so it spoils its key instead.
SB_KERNEL(copy_operands, Copies, kBlock) {
  const u32 line = u32(thread_index() / kCopyLanes);
  if (line < p.query_lines) {
    const u32 head = line / u32(p.padded_queries), index = line % u32(p.padded_queries);
    copy_line(b, p, kQuery, head, index);
    if (p.is_backward) copy_line(b, p, kGradient, head, index);
    return;
  }
  const u32 own = line - u32(p.query_lines);
  const u32 head = own / u32(p.padded_keys), index = own % u32(p.padded_keys);
  const u32 spoilt = __ballot_sync(kWholeWarp, !copy_line(b, p, kValue, head, index));
  copy_line(b, p, kKey, head, index, u16(spoilt >> (threadIdx.x & kCopyLanes)) != 0);
}

SB_KERNEL(multiply_pairs, Product, kSmallBlock, SB_BLOCKS) { TileProduct<kPairs>(b, p).run(); }
SB_KERNEL(sum_over_keys, Product, kSmallBlock, SB_BLOCKS) { TileProduct<kOverKeys>(b, p).run(); }
SB_KERNEL(sum_over_queries, Product, kSmallBlock, SB_BLOCKS) {
  TileProduct<kOverQueries>(b, p).run();
}
SB_KERNEL(weigh_rows, Rows, kSmallBlock, 8) { weigh_row<false>(b, p); }
SB_KERNEL(differentiate_rows, Rows, kSmallBlock, 8) { weigh_row<true>(b, p); }
