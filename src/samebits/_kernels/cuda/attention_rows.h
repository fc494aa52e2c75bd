// Turns each query's products with the keys into weights, in place.
#pragma once

#include "arith/functions/each/exp.h"
#include "cuda/attention.h"
#include "cuda/float32_attempt.h"

namespace sb {

constexpr int kStreamKeys = 64;  // that share a stream of dropout's draws

// The part of a warp, or the whole block, that shares a row. Whole warps must call each method.
struct RowTeam {
  int lanes;

  SB_INLINE int lane() const { return threadIdx.x & (lanes - 1); }

  SB_INLINE float largest(float x) const {
    for (int bit = lesser(lanes, kWarp) / 2; bit > 0; bit /= 2)
      x = maximum(__shfl_xor_sync(kWholeWarp, x, bit), x);
    return among_warps(x, [](float& a, float b) { a = maximum(b, a); });
  }

  // Of the terms, which the lanes' shares enclose.
  SB_INLINE float sum(Enclosure share, const Products& terms, bool forced) const {
    merge_among(share, lesser(lanes, kWarp));
    share = among_warps(share, [](Enclosure& a, const Enclosure& b) { a.merge(b); });
    const int first = threadIdx.x % kWarp & -lanes;
    const bool wanted = threadIdx.x % kWarp == first && terms.count > 0;
    const float total = __shfl_sync(kWholeWarp, rounded(share, terms, wanted, forced), first);
    if (lanes > kWarp) __syncthreads();
    return total;
  }

 private:
  template <class T, class Merge>
  SB_INLINE T among_warps(T x, Merge merge) const {
    if (lanes <= kWarp) return x;
    __shared__ T of_warp[kBlock / kWarp];
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = x;
    __syncthreads();
    x = of_warp[0];
    SB_NO_UNROLL
    for (int w = 1; w < lanes / kWarp; ++w) merge(x, of_warp[w]);
    return x;
  }
};

// Exp's first stage, with a cheaper limit for an argument that is not positive.
struct NegativeExp : Exp {
  static SB_INLINE double rough(float x) {
    return RoughExponential<double>(greater(float(-kRoughExpLimit), x)).exp();
  }
};

// Among a lane's fours, a weight with its sign set stands for its own exponential. Returns the sum
// of them all.
SB_COLD Enclosure finish_exponentials(float* weights, int count, RowTeam team, bool forced) {
  Enclosure share = {};
  SB_NO_UNROLL
  for (int key = 4 * team.lane(); (key & ~3) < count; key += key % 4 < 3 ? 1 : 4 * team.lanes - 3) {
    if (const u32 bits = bit_cast<u32>(weights[key]); bits >> 31) {
      weights[key] =
          bit_cast<float>(u32(evaluate_slowly<Exp>(kFloat32, forced, operand_of(kFloat32, bits))));
    }
    share.add_product(weights[key], 1);
  }
  return share;
}

// Dropout's draws for one query, as docs/nn.md numbers them.
class Losses {
 public:
  SB_INLINE Losses(const Buffers& b, const Heads& p, u32 head, int query)
      : chance_(kBool, {kFloat64, u64(bits_of(p.dropout))}, {}, false),
        origin_(p.draws.origin(Buffers{{b.in[p.input[kSeed]]}}, 0)),
        first_(((p.first_head * p.group + head) * p.queries + query) *
               ceil_div(p.keys, kStreamKeys)) {}

  // A mask of the four keys from this one.
  SB_INLINE u32 of(int key) const {
    Stream stream = origin_;
    stream.id ^= first_ + key / kStreamKeys;
    const Block<u32> words = stream.unforced_block(key % kStreamKeys / 4);
    u32 lost = 0;
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      lost |= (chance_.is_rare(0, words.x[i])
                   ? u32(draw_slowly(chance_, kBool, stream, key % kStreamKeys + i))
                   : chance_.finish(kBool, words.x[i]))
              << i;
    }
    return lost;
  }

 private:
  Bernoulli chance_;
  Stream origin_;
  u64 first_;
};

// `weights` holds the query's products with `count` keys. It is written in whole fours.
class Row {
 public:
  SB_INLINE Row(const Buffers& b, const Heads& p, int lanes, u32 head, int query, float* weights,
                int count)
      : b_(b), p_(p), team_{lanes}, head_(head), query_(query), weights_(weights), count_(count) {
    mask_ = p.mask_type == kAny ? nullptr : p.line(b, kMask, head, query);
    seen_ = p.is_causal ? lesser(query + 1, count) : count;
  }

  SB_INLINE bool sees(int key) const {
    return p_.mask_type == kAny || added_to(p_, mask_, key).at[0] != minus_infinity();
  }

  // Leaves e after dropout, and returns its sum before.
  SB_INLINE float forward() const {
    const float total = weigh();
    if (p_.dropout == 0) return total;
    const Losses losses(b_, p_, head_, query_);
    each([&](int key) { four(weights_, key) = dropped(four(weights_, key), losses.of(key)); });
    return total;
  }

  // Leaves p after dropout, and s in place of the pulls u. Meanwhile p's sign marks a dropped key.
  SB_INLINE void backward(float* pulls) const {
    const float total = weigh();
    Enclosure share = {};
    const auto divide = [&](int key, bool drops, u32 lost) {
      Floats p = four(weights_, key), u = four(pulls, key);
      if (drops) four(pulls, key) = u = dropped(u, lost);
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        p.at[i] = key + i < count_ ? magnitude(p.at[i] / total) : 0;
        share.add_product(p.at[i], key + i < count_ ? u.at[i] : 0);
        p.at[i] = bit_cast<float>((bit_cast<u32>(p.at[i]) & 0x7fffffff) | lost >> i << 31);
      }
      four(weights_, key) = p;
    };
    if (p_.dropout == 0) {
      each([&](int key) { divide(key, false, 0); });
    } else {
      const Losses losses(b_, p_, head_, query_);
      each([&](int key) { divide(key, true, losses.of(key)); });
    }
    const float mean = team_.sum(share, {{weights_, 4}, {pulls, 4}, count_, 1, true}, p_.forced);
    each([&](int key) {
      const Floats p = four(weights_, key);
      Floats s = four(pulls, key);
      u32 lost = 0;
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        s.at[i] = key + i < count_ ? magnitude(p.at[i]) * (s.at[i] - mean) : 0;
        lost |= bit_cast<u32>(p.at[i]) >> 31 << i;
      }
      four(pulls, key) = s;
      if (p_.dropout != 0) four(weights_, key) = dropped(p, lost);
    });
  }

 private:
  template <class Step>
  SB_INLINE void each(Step step) const {
    SB_NO_UNROLL
    for (int key = 4 * team_.lane(); key < count_; key += 4 * team_.lanes) step(key);
  }

  SB_INLINE Floats dropped(Floats x, u32 lost) const {
    SB_UNROLL
    for (int i = 0; i < 4; ++i) x.at[i] = lost >> i & 1 ? 0 : x.at[i] / float(p_.kept_share);
    return x;
  }

  // Leaves e, and returns its sum. The maximum passes over a NaN, which spoils the sum all the
  // same.
  SB_INLINE float weigh() const {
    const float shift = p_.mask_type == kAny ? largest_unmasked() : largest_masked();
    const float scale = p_.mask_type == kAny ? float(p_.scale) : 1;
    Enclosure share = {};
    u32 signs = 0;
    each([&](int key) {
      Floats x = four(weights_, key);
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        const float t = key + i < seen_ ? fused(x.at[i], scale, 0.f) : minus_infinity();
        const float exponent = t - shift;
        const Settled e = attempt_float32<NegativeExp>(exponent);
        const bool is_open = (!e.settled || p_.forced) && exponent == exponent;
        x.at[i] = bit_cast<float>(is_open ? bit_cast<u32>(exponent) | 1u << 31 : u32(e.bits));
        share.add_product(x.at[i], 1);
        signs |= bit_cast<u32>(x.at[i]);
      }
      four(weights_, key) = x;
    });
    if (signs >> 31) share = finish_exponentials(weights_, count_, team_, p_.forced);
    const float total = team_.sum(share, {{weights_, 4}, {}, count_}, p_.forced);
    return total == 0 ? 1 : total;
  }

  SB_INLINE float shift_for(float largest) const {
    largest = team_.largest(largest);
    return largest == minus_infinity() ? 0 : largest;
  }

  SB_INLINE float largest_unmasked() const {
    constexpr int kInFlight = 4;
    float largest = minus_infinity();
    SB_NO_UNROLL
    for (int first = 4 * team_.lane(); first < seen_; first += 4 * kInFlight * team_.lanes) {
      Floats products[kInFlight];
      SB_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int key = first + 4 * k * team_.lanes;
        products[k] = four(weights_, key < seen_ ? key : first);
      }
      SB_UNROLL
      for (int i = 0; i < 4 * kInFlight; ++i) {
        if (first + i / 4 * 4 * team_.lanes + i % 4 < seen_)
          largest = maximum(fused(products[i / 4].at[i % 4], float(p_.scale), 0.f), largest);
      }
    }
    return shift_for(largest);
  }

  // Leaves the scores.
  SB_INLINE float largest_masked() const {
    float largest = minus_infinity();
    each([&](int key) {
      Floats x = four(weights_, key);
      const Floats added = added_to(p_, mask_, key);
      SB_UNROLL
      for (int i = 0; i < 4; ++i) {
        const bool is_seen = key + i < seen_ && added.at[i] != minus_infinity();
        x.at[i] = is_seen ? fused(x.at[i], float(p_.scale), added.at[i]) : minus_infinity();
        largest = maximum(x.at[i], largest);
      }
      four(weights_, key) = x;
    });
    return shift_for(largest);
  }

  const Buffers& b_;
  const Heads& p_;
  RowTeam team_;
  u32 head_;
  int query_;
  float* weights_;
  int count_, seen_;  // the keys that have terms, and those that is_causal leaves
  const char* mask_;
};

}  // namespace sb
