// Turns each query's products with the keys into weights, in place. A warp or a block takes a row.
#pragma once

#include "arith/functions/each/exp.h"
#include "cuda/attention.h"
#include "cuda/float32_attempt.h"

namespace sb {

constexpr int kStreamKeys = 64;  // that share a stream of dropout's draws

// The warp, or the whole block, that shares a row. All of it must call each method.
struct RowTeam {
  int lanes;

  SB_INLINE int lane() const { return threadIdx.x & (lanes - 1); }

  SB_INLINE float largest(float x) const {
    SB_UNROLL
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      x = greater(__shfl_xor_sync(kWholeWarp, x, distance), x);
    return among_warps(x, [](float& a, float b) { a = greater(b, a); });
  }

  // Of the terms that `share` has enclosed. They must be in memory, in case that is open.
  SB_INLINE float sum(Enclosure share, const Products& terms, bool forced) const {
    share.merge_in_warp();
    share = among_warps(share, [](Enclosure& a, const Enclosure& b) { a.merge(b); });
    if (!share.is_open(forced)) return share.value();
    __syncwarp();
    const float total = sum_in_warp(terms, forced);
    if (lanes > kWarp) __syncthreads();
    return total;
  }

 private:
  template <class T, class Merge>
  SB_INLINE T among_warps(T x, Merge merge) const {
    if (lanes == kWarp) return x;
    __shared__ T of_warp[kBlock / kWarp];
    __syncthreads();
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = x;
    __syncthreads();
    x = of_warp[0];
    SB_NO_UNROLL
    for (int w = 1; w < lanes / kWarp; ++w) merge(x, of_warp[w]);
    return x;
  }
};

SB_INLINE Floats& four(float* row, int key) { return *reinterpret_cast<Floats*>(row + key); }

SB_COLD Floats exp_slowly(Floats x, bool forced) {
  SB_NO_UNROLL
  for (float& each : x.at) {
    const Operand operand = operand_of(kFloat32, bit_cast<u32>(each));
    each = bit_cast<float>(u32(evaluate_slowly<Exp>(kFloat32, forced, operand)));
  }
  return x;
}

SB_INLINE Floats shifted_exp(Floats x, float shift, bool forced) {
  Floats e;
  bool settled = !forced;
  SB_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Settled attempt = attempt_float32<Exp>(double(x.at[i] -= shift));
    e.at[i] = bit_cast<float>(u32(attempt.bits));
    settled &= attempt.settled || x.at[i] != x.at[i];
  }
  return settled ? e : exp_slowly(x, forced);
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

  SB_INLINE bool sees(int key) const { return added_to(p_, mask_, key) != minus_infinity(); }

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

  SB_INLINE Floats scores(Floats x, int key) const {
    if (p_.mask_type == kAny && key + 4 <= seen_) {
      SB_UNROLL
      for (int i = 0; i < 4; ++i) x.at[i] = fused(x.at[i], float(p_.scale), 0.f);
      return x;
    }
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float added = key + i < seen_ ? added_to(p_, mask_, key + i) : minus_infinity();
      x.at[i] = added == minus_infinity() ? added : fused(x.at[i], float(p_.scale), added);
    }
    return x;
  }

  // The maximum passes over a NaN, which spoils the total, and so the whole row, all the same.
  SB_INLINE float weigh() const {
    constexpr int kInFlight = 4;
    float shift = minus_infinity();
    SB_NO_UNROLL
    for (int first = 4 * team_.lane(); first < count_; first += 4 * kInFlight * team_.lanes) {
      Floats products[kInFlight];
      SB_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int key = first + 4 * k * team_.lanes;
        if (key < count_) products[k] = four(weights_, key);
      }
      SB_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int key = first + 4 * k * team_.lanes;
        if (key >= count_) break;
        const Floats t = scores(products[k], key);
        SB_UNROLL
        for (int i = 0; i < 4; ++i) shift = greater(t.at[i], shift);
      }
    }
    shift = team_.largest(shift);
    if (shift == minus_infinity()) shift = 0;
    Enclosure share = {};
    each([&](int key) {
      const Floats e = shifted_exp(scores(four(weights_, key), key), shift, p_.forced);
      SB_UNROLL
      for (int i = 0; i < 4; ++i) share.add_product(e.at[i], 1);
      four(weights_, key) = e;
    });
    const float one = 1, total = team_.sum(share, {{weights_, 4}, {&one, 0}, count_}, p_.forced);
    return total == 0 ? 1 : total;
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
