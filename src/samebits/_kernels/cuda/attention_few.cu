// Attention for few queries, as in decoding. A block takes one query from its operands to its
// result, with the weights in shared memory. With many keys the weights are in the workspace, and
// each phase is a launch, so that blocks can share the keys.
#include "cuda/attention_rows.h"

namespace sb {

enum Phase : int { kAllPhases, kMultiplying, kWeighing, kMixing, kMerging };

struct Few {
  Heads heads;
  i64 phase, slices, slice_keys;
  i64 weights_at, facts_at, sums_at;
};

struct QueryFacts {
  float total;
  int is_spoilt;  // by a value that is not finite
};

struct Shared {
  Enclosure of_warp[kBlock / kWarp][kTile];  // each one's share of a tile of results
  QueryFacts facts;
};

// Whole says that keys and values can be read in aligned vectors.
template <bool Whole>
class OneQuery {
 public:
  SB_INLINE OneQuery(const Buffers& b, const Few& few, Shared& shared)
      : b_(b), few_(few), p_(few.heads), shared_(shared) {
    const u32 blocks = few.phase == kMultiplying || few.phase == kMixing ? u32(few.slices) : 1;
    index_ = blockIdx.x / blocks, slice_ = blockIdx.x % blocks;
    head_ = index_ / u32(p_.queries), query_ = index_ % u32(p_.queries);
    count_ = p_.is_causal ? lesser<int>(query_ + 1, p_.keys) : p_.keys;
    begin_ = slice_ * int(few.slice_keys), end_ = lesser<int>(begin_ + few.slice_keys, count_);
    q_ = reinterpret_cast<double*>(dynamic_words);
    results_ = reinterpret_cast<float*>(q_ + tiles_for(p_.width) * kTile);
    weights_ = results_ + tiles_for(p_.value_width) * kTile, facts_ = &shared.facts;
    if (few.phase == kAllPhases) return;
    weights_ = b.scratch<float>(few.weights_at) + index_ * few.slices * few.slice_keys;
    facts_ = b.scratch<QueryFacts>(few.facts_at) + index_;
  }

  SB_INLINE void run() const {
    if (is_due(kMultiplying)) {
      const char* q = p_.line(b_, kQuery, head_, query_);
      for (int i = threadIdx.x; i < tiles_for(p_.width) * kTile; i += kBlock)
        q_[i] = i < p_.width ? read_entry(q + i * p_.strides[kQuery].entry) : 0;
      __syncthreads();
      multiply_keys({q, p_.strides[kQuery].entry, 0, true});
      __syncthreads();
    }
    const Row row(b_, p_, kBlock, head_, query_, weights_, count_);
    if (is_due(kWeighing)) {
      const float total = row.forward();
      if (threadIdx.x == 0) *facts_ = {total, false};
      __syncthreads();
    }
    if (!is_due(kMixing) && !is_due(kMerging)) return;
    SB_NO_UNROLL
    for (int column = 0; column < p_.value_width; column += kTile) {
      if (is_due(kMixing)) mix(row, column);
      __syncthreads();
      if (threadIdx.x < kTile) merge(column + threadIdx.x);
      __syncthreads();
    }
    if (!is_due(kMerging)) return;
    char* out = b_.out + index_ * p_.value_width * kElementBytes;
    for (int i = threadIdx.x; i < p_.value_width; i += kBlock) {
      const float result = facts_->is_spoilt ? float(not_a_number()) : results_[i] / facts_->total;
      store_bits(SB_ELEMENT, out + i * kElementBytes, bits_in<SB_ELEMENT>(result));
    }
  }

 private:
  SB_INLINE bool is_due(int phase) const { return few_.phase == phase || few_.phase == kAllPhases; }
  SB_INLINE const char* first_line(int role) const {
    return p_.line(b_, role, head_ / u32(p_.group), 0);
  }

  // Four lanes share a key, and take kKeys of them at a time.
  SB_INLINE void multiply_keys(const Factors& query) const {
    constexpr int kLanes = 4, kKeys = 8 / kElementBytes, kApart = kBlock / kLanes;
    const char* keys = first_line(kKey);
    const i64 line_step = p_.strides[kKey].line, step = p_.strides[kKey].entry;
    const int width = int(p_.width);
    SB_NO_UNROLL
    for (int start = begin_; start < end_; start += kKeys * kApart) {
      const int key = start + threadIdx.x / kLanes;
      Enclosure sums[kKeys] = {};
      SB_NO_UNROLL
      for (int first = threadIdx.x % kLanes * 4; first < width; first += kTile) {
        Quad raw[kKeys][4];
        SB_UNROLL
        for (int i = 0; i < 4 * kKeys; ++i) {
          const int own = key + i / 4 * kApart;
          raw[i / 4][i % 4] = read_quad<Whole>(keys + own * line_step, step, first + i % 4 * 16,
                                               own < end_ ? width : 0);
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
        merge_among(sums[k], kLanes);
        const int own = key + k * kApart;
        const bool writes = own < end_ && threadIdx.x % kLanes == 0;
        const Products terms = {query, {keys + own * line_step, step, 0, true}, width};
        const float product = rounded(sums[k], terms, writes, p_.forced);
        if (writes) weights_[own] = product;
      }
    }
  }

  // Leaves the warps' shares of a tile of columns. Sixteen threads share each four of those.
  SB_INLINE void mix(const Row& row, int column) const {
    constexpr int kLanes = kTile / 4, kKeys = 32 / kElementBytes, kApart = kBlock / kLanes;
    const char* values = first_line(kValue);
    const i64 line_step = p_.strides[kValue].line, step = p_.strides[kValue].entry;
    const int width = int(p_.value_width), first = threadIdx.x % kLanes * 4;
    Enclosure sums[4] = {};
    SB_NO_UNROLL
    for (int key = begin_ + threadIdx.x / kLanes; key < end_; key += kKeys * kApart) {
      Quad raw[kKeys];
      SB_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        const int own = key + k * kApart;
        raw[k] = read_quad<Whole>(values + own * line_step, step, column + first,
                                  own < end_ ? width : 0);
      }
      u32 special = 0;
      SB_UNROLL
      for (int k = 0; k < kKeys; ++k) {
        if (key + k * kApart >= end_) break;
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
        if (row.sees(key + (__ffs(special) - 1) * kApart)) set_flag(&facts_->is_spoilt, 1);
      }
    }
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      merge_with(sums[i], kLanes);
      if (threadIdx.x % kWarp < kLanes) shared_.of_warp[threadIdx.x / kWarp][first + i] = sums[i];
    }
  }

  // Of the warps' shares, or else of the slices'.
  SB_INLINE void merge(int column) const {
    const i64 pitch = tiles_for(p_.value_width) * kTile;
    Enclosure* of_slices =
        b_.scratch<Enclosure>(few_.sums_at) + index_ * few_.slices * pitch + column;
    Enclosure sum = {};
    if (is_due(kMixing)) {
      SB_UNROLL
      for (int w = 0; w < kBlock / kWarp; ++w) sum.merge(shared_.of_warp[w][threadIdx.x]);
    } else {
      for (int slice = 0; slice < few_.slices; ++slice) sum.merge(of_slices[slice * pitch]);
    }
    if (is_due(kMerging)) {
      const Strides& s = p_.strides[kValue];
      const Factors values = {first_line(kValue) + column * s.entry, s.line, 0, true};
      results_[column] =
          rounded(sum, {{weights_, 4}, values, count_}, column < p_.value_width, p_.forced);
    } else {
      of_slices[slice_ * pitch] = sum;
    }
  }

  const Buffers& b_;
  const Few& few_;
  const Heads& p_;
  Shared& shared_;
  u32 index_, head_;  // of the query among all, and of its head
  int query_, count_;
  int slice_, begin_, end_;  // this block's keys
  double* q_;
  float *results_, *weights_;
  QueryFacts* facts_;
};

}  // namespace sb

using namespace sb;

SB_KERNEL(attend_few, Few, kBlock, 2) {
  __shared__ Shared shared;
  if (is_whole(b, p.heads, kKey) && is_whole(b, p.heads, kValue))
    return OneQuery<true>(b, p, shared).run();
  OneQuery<false>(b, p, shared).run();
}
