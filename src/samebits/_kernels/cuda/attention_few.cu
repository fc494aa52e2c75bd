// Attention for few queries, as in decoding. A block takes one query from its operands to its
// result, with the weights in shared memory.
#include "cuda/attention_rows.h"

namespace sb {

// Each warp's share of a tile of results, and whether a value has spoilt them all.
struct Shares {
  Enclosure of_warp[kBlock / kWarp][kTile];
  bool is_spoilt;
};

// Whole says that keys and values can be read in aligned vectors.
template <bool Whole>
class OneQuery {
 public:
  SB_INLINE OneQuery(const Buffers& b, const Heads& p)
      : b_(b), p_(p), head_(blockIdx.x / u32(p.queries)), query_(blockIdx.x % u32(p.queries)) {
    count_ = p.is_causal ? lesser<int>(query_ + 1, p.keys) : p.keys;
    q_ = reinterpret_cast<double*>(dynamic_words);
    results_ = reinterpret_cast<float*>(q_ + ceil_div(p.width, kTile) * kTile);
    weights_ = results_ + ceil_div(p.value_width, kTile) * kTile;
  }

  SB_INLINE void run(Shares& shares) const {
    bool& is_spoilt = shares.is_spoilt;
    if (threadIdx.x == 0) is_spoilt = false;
    const char* q = p_.line(b_, kQuery, head_, query_);
    for (int i = threadIdx.x; i < ceil_div(p_.width, kTile) * kTile; i += kBlock)
      q_[i] = i < p_.width ? read_entry(q + i * p_.strides[kQuery].entry) : 0;
    __syncthreads();
    multiply_keys({q, p_.strides[kQuery].entry, 0, true});
    __syncthreads();
    const Row row(b_, p_, kBlock, head_, query_, weights_, count_);
    const float total = row.forward();
    __syncthreads();
    SB_NO_UNROLL
    for (int column = 0; column < p_.value_width; column += kTile) mix(row, column, shares);
    char* out = b_.out + blockIdx.x * p_.value_width * kElementBytes;
    for (int i = threadIdx.x; i < p_.value_width; i += kBlock) {
      const float result = is_spoilt ? float(not_a_number()) : results_[i] / total;
      store_bits(SB_ELEMENT, out + i * kElementBytes, element_bits(result));
    }
  }

 private:
  // Four lanes share a key, and take kKeys of them at a time.
  SB_INLINE void multiply_keys(const Factors& query) const {
    constexpr int kLanes = 4, kKeys = 8 / kElementBytes, kApart = kBlock / kLanes;
    const char* keys = p_.line(b_, kKey, head_ / u32(p_.group), 0);
    const i64 line_step = p_.strides[kKey].line, step = p_.strides[kKey].entry;
    const int width = int(p_.width);
    SB_NO_UNROLL
    for (int start = 0; start < count_; start += kKeys * kApart) {
      const int key = start + threadIdx.x / kLanes;
      Enclosure sums[kKeys] = {};
      SB_NO_UNROLL
      for (int first = threadIdx.x % kLanes * 4; first < width; first += kTile) {
        Quad raw[kKeys][4];
        SB_UNROLL
        for (int i = 0; i < 4 * kKeys; ++i) {
          const int own = key + i / 4 * kApart;
          raw[i / 4][i % 4] = read_quad<Whole>(keys + own * line_step, step, first + i % 4 * 16,
                                               own < count_ ? width : 0);
        }
        SB_UNROLL
        for (int i = 0; i < 16; ++i) {
          const double x = q_[first + i / 4 * 16 + i % 4];
          SB_UNROLL
          for (int k = 0; k < kKeys; ++k) sums[k].add_product(x, widen(raw[k][i / 4].bits(i % 4)));
        }
      }
      SB_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        sums[k].merge_in_warp(kLanes);
        const int own = key + k * kApart;
        const bool writes = own < count_ && threadIdx.x % kLanes == 0;
        const Products terms = {query, {keys + own * line_step, step, 0, true}, width};
        const float product = rounded(sums[k], terms, writes, p_.forced);
        if (writes) weights_[own] = product;
      }
    }
  }

  // Leaves the weighted sums of a tile of columns. Sixteen threads share each four of those.
  SB_INLINE void mix(const Row& row, int column, Shares& shares) const {
    auto& [of_warp, is_spoilt] = shares;
    constexpr int kLanes = kTile / 4, kKeys = 32 / kElementBytes, kApart = kBlock / kLanes;
    const char* values = p_.line(b_, kValue, head_ / u32(p_.group), 0);
    const i64 line_step = p_.strides[kValue].line, step = p_.strides[kValue].entry;
    const int width = int(p_.value_width), first = threadIdx.x % kLanes * 4;
    Enclosure sums[4] = {};
    SB_NO_UNROLL
    for (int key = threadIdx.x / kLanes; key < count_; key += kKeys * kApart) {
      Quad raw[kKeys];
      SB_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        const int own = key + k * kApart;
        raw[k] = read_quad<Whole>(values + own * line_step, step, column + first,
                                  own < count_ ? width : 0);
      }
      u32 special = 0;
      SB_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        if (key + k * kApart >= count_) break;
        const double weight = weights_[key + k * kApart];
        SB_UNROLL
        for (int i = 0; i < 4; ++i) {
          const float x = widen(raw[k].bits(i));
          special |= u32(!is_finite(x)) << k;
          sums[i].add_product(weight, finite_or_zero(x));
        }
      }
      SB_NO_UNROLL
      for (; special != 0; special &= special - 1) {
        if (row.sees(key + (__ffs(special) - 1) * kApart)) is_spoilt = true;
      }
    }
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i].merge_with(kLanes);
      if (threadIdx.x % kWarp < kLanes) of_warp[threadIdx.x / kWarp][first + i] = sums[i];
    }
    __syncthreads();
    if (threadIdx.x < kTile) {
      Enclosure sum = {};
      SB_UNROLL
      for (int w = 0; w < kBlock / kWarp; ++w) sum.merge(of_warp[w][threadIdx.x]);
      const int own = column + threadIdx.x;
      const Products terms = {{weights_, 4}, {values + own * step, line_step, 0, true}, count_};
      results_[own] = rounded(sum, terms, own < width, p_.forced);
    }
    __syncthreads();
  }

  const Buffers& b_;
  const Heads& p_;
  u32 head_;
  int query_, count_;
  double* q_;
  float *results_, *weights_;
};

}  // namespace sb

using namespace sb;

SB_KERNEL(attend_few, Heads, kBlock, 2) {
  __shared__ Shares shares;
  if (is_whole(b, p, kKey) && is_whole(b, p, kValue)) return OneQuery<true>(b, p).run(shares);
  OneQuery<false>(b, p).run(shares);
}
