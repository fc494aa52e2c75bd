// Attention and its gradients for one narrow type (SB_ELEMENT), through matrices of weights in the
// workspace. docs/attention.md has the method and its bounds.
#include "cuda/attention_products.h"
#include "cuda/attention_rows.h"

namespace sb {

constexpr int kCopyLanes = kTile / 4;

// Sums of 2^16 products of such entries, times a factor of 2^10, are far from float32's overflow.
constexpr float kModerate = 0x1p40f;

struct Copies {
  Heads heads;
  Matrices to[kRoles];
  i64 first_query, band, query_tiles, is_backward;
};

// Copies a tile's lines to the workspace, four for each team of lanes. Those in the mask `spoilt`
// become NaN, and a value's entries that are not finite zeros. Returns the lines with such entries.
SB_INLINE u32 copy_lines(const Buffers& b, const Copies& p, int role, u32 head, int tile,
                         u32 spoilt) {
  const Heads& h = p.heads;
  const bool of_keys = role == kKey || role == kValue;
  const int lines = of_keys ? h.keys : p.band;
  const int width = role == kQuery || role == kKey ? h.width : h.value_width;
  const int line = tile * kTile + threadIdx.x / kCopyLanes * 4, pitch = int(p.to[role].pitch);
  const Strides& strides = h.strides[role];
  const char* from = h.line(b, role, head, of_keys ? line : p.first_query + line);
  float* to = p.to[role].of(b, head) + i64(line) * pitch;
  u32 special = 0;
  bool moderate = true;
  SB_NO_UNROLL
  for (int first = threadIdx.x % kCopyLanes * 4; first < pitch; first += kTile) {
    Quad raw[4];
    const auto read_all = [&](auto whole) {
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        raw[i] = read_quad<whole.value>(from + i * strides.line, strides.entry, first,
                                        line + i < lines ? width : 0);
      }
    };
    is_whole(b, h, role) ? read_all(Constant<true>{}) : read_all(Constant<false>{});
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      Floats x;
      SB_UNROLL
      for (int j = 0; j < 4; ++j) {
        const float entry = widen(raw[i].bits(j));
        special |= u32(!is_finite(entry)) << i, moderate &= magnitude(entry) < kModerate;
        x.at[j] = role == kValue ? finite_or_zero(entry) : entry;
      }
      if (spoilt >> i & 1) x.at[0] = x.at[1] = x.at[2] = x.at[3] = float(not_a_number());
      four(to + i * pitch, first) = x;
    }
  }
  if (p.is_backward && !moderate) set_flag(b.scratch<int>(0), 1);
  SB_UNROLL
  for (int bit = kCopyLanes / 2; bit > 0; bit /= 2)
    special |= __shfl_xor_sync(kWholeWarp, special, bit);
  return special;
}

struct Rows {
  Heads heads;
  Matrices weights, pulls;
  i64 first_query, band, lanes, skipping, totals_at;
};

// The products read whole steps, so rows are padded with zeros, and rows of zeros follow them.
template <bool Backward>
SB_INLINE void weigh_row(const Buffers& b, const Rows& p) {
  const Heads& h = p.heads;
  const int lanes = int(p.lanes), keys = int(h.keys), lane = threadIdx.x & (lanes - 1);
  const u32 rows = u32(p.band + kStep - 1) / kStep * kStep;
  const u32 index = u32(thread_index() >> (__ffs(lanes) - 1));
  const u32 head = index / rows;
  const int own = index % rows, query = int(p.first_query) + own;
  float* weights = p.weights.of(b, head) + own * p.weights.pitch;
  float* pulls = p.pulls.of(b, head) + own * p.pulls.pitch;
  int count = keys, end = (keys + kStep - 1) / kStep * kStep;
  if (skips(b, p.skipping))
    count = lesser(count, query + 1), end = lesser(end, (query / kTile + 1) * kTile);
  if (own >= p.band) count = 0;
  for (int key = (count + 3) / 4 * 4 + 4 * lane; key < end; key += 4 * lanes) {
    four(weights, key) = {};
    if (Backward) four(pulls, key) = {};
  }
  const Row row(b, h, lanes, head, query, weights, count);
  if (Backward) return row.backward(pulls);
  const float total = row.forward();
  if (lane == 0 && count > 0) b.scratch<float>(p.totals_at)[head * h.queries + query] = total;
}

}  // namespace sb

using namespace sb;

// A value that is not finite must not meet a masked weight, so it spoils its key instead.
SB_KERNEL(copy_operands, Copies, kBlock) {
  const bool of_keys = blockIdx.x >= p.query_tiles;
  const u32 tile = blockIdx.x - (of_keys ? u32(p.query_tiles) : 0);
  const u32 tiles = u32((of_keys ? p.heads.keys : p.band) + kTile - 1) / kTile;
  u32 special = 0;
  SB_NO_UNROLL
  for (int turn = 0; turn < (of_keys || p.is_backward ? 2 : 1); ++turn) {
    const int role = of_keys ? (turn == 0 ? kValue : kKey) : turn == 0 ? kQuery : kGradient;
    special = copy_lines(b, p, role, tile / tiles, tile % tiles, of_keys ? special : 0);
  }
}

SB_KERNEL(multiply_pairs, TileProduct, kSmallBlock, SB_BLOCKS) { multiply_tile<kPairs>(b, p); }
SB_KERNEL(sum_over_keys, TileProduct, kSmallBlock, SB_BLOCKS) { multiply_tile<kOverKeys>(b, p); }
SB_KERNEL(sum_over_queries, TileProduct, kSmallBlock, SB_BLOCKS) {
  multiply_tile<kOverQueries>(b, p);
}
SB_KERNEL(weigh_rows, Rows, kSmallBlock, SB_ROW_BLOCKS) { weigh_row<false>(b, p); }
SB_KERNEL(differentiate_rows, Rows, kSmallBlock, SB_ROW_BLOCKS) { weigh_row<true>(b, p); }
