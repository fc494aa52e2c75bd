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

// Measures a line, from the entries that each lane of a team adds.
class Gauge {
 public:
  SB_INLINE void add(float x, bool is_right) {
    size_ = is_right ? maximum(magnitude(x), size_) : size_ + magnitude(x);
    least_ = lesser(least_, 2 * bit_cast<u32>(x) - 1), ones_ |= bit_cast<u32>(x);
  }

  // The whole warp must call it.
  SB_INLINE Measure of_team(bool is_right) const {
    float size = size_;
    int grain = (least_ >> 24) + __ffs(ones_ | 1 << 23);  // 2^(grain - 151) divides every entry
    SB_UNROLL
    for (int bit = kCopyLanes / 2; bit > 0; bit /= 2) {
      const float other = __shfl_xor_sync(kWholeWarp, size, bit);
      size = is_right ? maximum(other, size) : size + other;
      grain = lesser(grain, __shfl_xor_sync(kWholeWarp, grain, bit));
    }
    return {size, is_finite(size) ? int(bit_cast<u32>(size) >> 23) + 25 - grain : kUnknownSpan};
  }

 private:
  float size_ = 0;
  u32 least_ = ~0u, ones_ = 0;  // twice the least nonzero magnitude's bits, less one; all bits
};

// Copies and measures a tile's lines, four for each team of lanes. Those in the mask `spoilt`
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
  Gauge gauges[4];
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
        gauges[i].add(x.at[j], of_keys);
      }
      if (spoilt >> i & 1) x.at[0] = x.at[1] = x.at[2] = x.at[3] = float(not_a_number());
      four(to + i * pitch, first) = x;
    }
  }
  Measures measures;
  SB_UNROLL
  for (int i = 0; i < 4; ++i) measures.of[i] = gauges[i].of_team(of_keys);
  if (threadIdx.x % kCopyLanes == 0)
    *reinterpret_cast<Measures*>(p.to[role].measures(b, head) + line) = measures;
  if (p.is_backward && !moderate) set_flag(b.scratch<int>(0), 1);
  SB_UNROLL
  for (int bit = kCopyLanes / 2; bit > 0; bit /= 2)
    special |= __shfl_xor_sync(kWholeWarp, special, bit);
  return special;
}

// Those of the keys and of the values, whose blocks take turns.
struct TwoProducts {
  TileProduct of[2];
};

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
  const u32 rows = whole_steps(p.band);
  const u32 index = u32(thread_index() >> (__ffs(lanes) - 1));
  const u32 head = index / rows;
  const int own = index % rows, query = int(p.first_query) + own;
  float* weights = p.weights.of(b, head) + own * p.weights.pitch;
  float* pulls = p.pulls.of(b, head) + own * p.pulls.pitch;
  int count = keys, end = whole_steps(keys);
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
SB_KERNEL(copy_operands, Copies, kBlock, 4) {
  const bool of_keys = blockIdx.x >= p.query_tiles;
  const u32 tile = blockIdx.x - (of_keys ? u32(p.query_tiles) : 0);
  const u32 tiles = tiles_for(of_keys ? p.heads.keys : p.band);
  u32 special = 0;
  SB_NO_UNROLL
  for (int turn = 0; turn < (of_keys || p.is_backward ? 2 : 1); ++turn) {
    const int role = of_keys ? (turn == 0 ? kValue : kKey) : turn == 0 ? kQuery : kGradient;
    special = copy_lines(b, p, role, tile / tiles, tile % tiles, of_keys ? special : 0);
  }
}

SB_KERNEL(multiply_pairs, TileProduct, kSmallBlock, 4) { multiply_strip(b, p); }
SB_KERNEL(sum_over_keys, TileProduct, kSmallBlock, 3) { sum_tile<kOverKeys>(b, p, blockIdx.x); }
SB_KERNEL(sum_over_queries, TwoProducts, kSmallBlock, 3) {
  sum_tile<kOverQueries>(b, p.of[blockIdx.x % 2], blockIdx.x / 2);
}
SB_KERNEL(weigh_rows, Rows, kSmallBlock, 8) { weigh_row<false>(b, p); }
SB_KERNEL(differentiate_rows, Rows, kSmallBlock, 8) { weigh_row<true>(b, p); }
