// What attention's kernels share. docs/attention.md has the method and its bounds.
#pragma once

#include "arith/functions/steps.h"
#include "arith/round_exact.h"
#include "cuda/enclosure.h"
#include "cuda/grid.h"
#include "cuda/narrow_values.h"
#include "jobs/fill.h"
#include "jobs/intervals.h"

namespace sb {

// Matrices in the workspace are float32, with both sides padded to whole tiles.
constexpr int kTile = 64, kStep = 32, kChainSteps = 8;

SB_INLINE u32 tiles_for(i64 lines) { return u32(lines + kTile - 1) / kTile; }
SB_INLINE int whole_steps(i64 terms) { return u32(terms + kStep - 1) / kStep * kStep; }

enum Role : int { kQuery, kKey, kValue, kMask, kGradient, kSeed, kRoles };

// In bytes.
struct Strides {
  i64 first, batch, head, line, entry;
};

// The heads of keys from `first_head`, counted through the batch, each with `group` of queries.
struct Heads {
  Strides strides[kRoles];
  i64 input[kRoles];  // the place of each role among the inputs
  i64 key_heads, group, first_head, queries, keys, width, value_width;
  i64 mask_type, is_causal, forced;
  double scale, dropout, kept_share;
  Source draws;  // of dropout

  // For a head of queries, or of keys for their roles, counted from the first of this launch.
  SB_INLINE const char* line(const Buffers& b, int role, u32 head, i64 index) const {
    const u32 sharing = role == kKey || role == kValue ? 1 : u32(group);
    const u32 each = u32(key_heads) * sharing, flat = u32(first_head) * sharing + head;
    const Strides& s = strides[role];
    return b.in[input[role]] + s.first + flat / each * s.batch + flat % each * s.head +
           index * s.line;
  }
};

// Which pairs of a query and a key are left out.
enum Skipping : int {
  kNoPairs,
  kLaterKeys,
  kLaterKeysIfModerate,
};

// For gradients, the copying of the operands sets the first word of the workspace if they are not.
SB_INLINE bool are_moderate(const Buffers& b) { return *b.scratch<int>(0) == 0; }

SB_INLINE bool skips(const Buffers& b, i64 skipping) {
  return skipping == kLaterKeys || (skipping == kLaterKeysIfModerate && are_moderate(b));
}

struct alignas(16) Floats {
  float at[4];
};

SB_INLINE Floats& four(float* row, int first) { return *reinterpret_cast<Floats*>(row + first); }

constexpr int kElementBytes = size_of(SB_ELEMENT);
using Quad = Four<kElementBytes>;

SB_INLINE float widen(u32 bits) { return value_of(SB_ELEMENT, bits); }
SB_INLINE float read_entry(const char* from) { return widen(u32(load_bits(SB_ELEMENT, from))); }

SB_INLINE float minus_infinity() { return bit_cast<float>(0xff800000u); }
SB_INLINE bool is_finite(float x) { return magnitude(x) < -minus_infinity(); }
// Passes over a NaN in x. It is one instruction on a GPU, where `greater` is two.
SB_INLINE float maximum(float x, float so_far) {
#ifdef __CUDACC__
  return fmaxf(x, so_far);
#else
  return greater(x, so_far);
#endif
}
SB_INLINE float finite_or_zero(float x) { return is_finite(x) ? x : 0; }

// Whether an operand's lines consist of aligned vectors.
SB_INLINE bool is_whole(const Buffers& b, const Heads& p, int role) {
  const Strides& s = p.strides[role];
  const i64 bytes = kElementBytes * (role == kQuery || role == kKey ? p.width : p.value_width);
  const u64 all = reinterpret_cast<u64>(b.in[p.input[role]]) | s.first | s.batch | s.head | s.line;
  return s.entry == kElementBytes && (all | bytes) % sizeof(Quad) == 0;
}

// Four entries of a line of `count`, from `first` on, and zeros past its end.
template <bool Whole>
SB_INLINE Quad read_quad(const char* line, i64 step, int first, int count) {
  u32 bits[4] = {};
  if (Whole && first < count) return read<Quad>(line + first * kElementBytes);
  SB_UNROLL
  for (int i = 0; i < 4; ++i)
    bits[i] =
        !Whole && first + i < count ? u32(load_bits(SB_ELEMENT, line + (first + i) * step)) : 0;
  return Quad::of(bits);
}

// What a query's line of the mask adds to the scores of four keys. -inf masks a key.
SB_INLINE Floats added_to(const Heads& p, const char* mask, int first) {
  Floats added;
  const auto read_each = [&](auto value_at) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      added.at[i] = value_at(mask + lesser<int>(first + i, p.keys - 1) * p.strides[kMask].entry);
  };
  if (p.mask_type == kBool) {
    read_each([](const char* entry) { return read<u8>(entry) != 0 ? 0 : minus_infinity(); });
  } else if (p.mask_type == kFloat32) {
    read_each([](const char* entry) { return read<float>(entry); });
  } else {
    read_each([](const char* entry) { return read_entry(entry); });
  }
  return added;
}

// With the lane whose number differs in this bit. The whole warp must call it, and the next.
SB_INLINE void merge_with(Enclosure& sum, int bit) {
  sum.merge(
      {__shfl_xor_sync(kWholeWarp, sum.lower, bit), __shfl_xor_sync(kWholeWarp, sum.upper, bit)});
}
SB_INLINE void merge_among(Enclosure& sum, int lanes) {
  for (int bit = lanes / 2; bit > 0; bit /= 2) merge_with(sum, bit);
}

// A window that holds any sum of products of two float32s, each written as a float64.
constexpr int kProductBase = -352, kProductWords = 26;

// The factors on one side of a sum: float32s, or else elements. Steps are in bytes.
struct Factors {
  const void* first;  // or null, for ones
  i64 step, next_run = 0;
  bool are_elements = false;

  // Entries `apart` from each other, with the last of the run's `count` for those past it.
  template <int N>
  SB_INLINE void read_some(float (&entries)[N], int run, int from, int apart, int count) const {
    const char* start = static_cast<const char*>(first) + run * next_run;
    const auto read_each = [&](auto value_at) {
      SB_UNROLL
      for (int i = 0; i < N; ++i)
        entries[i] = value_at(start + lesser(from + i * apart, count - 1) * step);
    };
    if (first == nullptr) return read_each([](const char*) { return 1; });
    if (are_elements) return read_each([](const char* entry) { return read_entry(entry); });
    read_each([](const char* entry) { return read<float>(entry); });
  }
};

// Some runs of products. A y that is not finite counts as zero, and no x may be such.
struct Products {
  Factors x, y;
  int count, runs = 1;
  bool ignores_sign = false;  // of x

  SB_INLINE double product(float left, float right) const {
    return double(ignores_sign ? magnitude(left) : left) * finite_or_zero(right);  // exact
  }
};

// One lane's share of the terms.
SB_COLD Estimate<double> add_carefully(Products terms, Lane lane) {
  constexpr int kInFlight = 8;
  Estimate<double> sum = {};
  SB_NO_UNROLL
  for (int run = 0; run < terms.runs; ++run) {
    SB_NO_UNROLL
    for (int first = lane.index; first < terms.count; first += kInFlight * lane.lanes) {
      float x[kInFlight], y[kInFlight];
      terms.x.read_some(x, run, first, lane.lanes, terms.count);
      terms.y.read_some(y, run, first, lane.lanes, terms.count);
      SB_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * lane.lanes < terms.count) sum.add<kCompensated>(terms.product(x[i], y[i]));
      }
    }
  }
  return sum;
}

// The sum, rounded once to float32. The whole warp must call it, with the same terms.
SB_COLD float sum_in_warp(Products terms, bool forced) {
  const int lane = threadIdx.x % kWarp, count = terms.count;
  Tally<double, kProducts> tally = {{add_carefully(terms, {lane, kWarp})}};
  merge_in_warp(tally, kWarp);
  const Settled careful = settle(kFloat32, tally.sum[0]);
  if (__ballot_sync(kWholeWarp, forced || !careful.settled) == 0)
    return bit_cast<float>(u32(careful.bits));

  i64 words[kProductWords] = {};
  FixedPoint sum(words, 1, {kProductBase, kProductWords});
  SB_NO_UNROLL
  for (int i = lane; i < terms.runs * count; i += kWarp) {
    float x[1], y[1];
    terms.x.read_some(x, i / count, i % count, 0, count);
    terms.y.read_some(y, i / count, i % count, 0, count);
    deposit(sum, decode(kFloat64, u64(bits_of(terms.product(x[0], y[0])))));
  }
  SB_NO_UNROLL
  for (int i = 0; i < 5 * kProductWords; ++i)
    words[i / 5] += __shfl_xor_sync(kWholeWarp, words[i / 5], 1 << i % 5);
  sum.rescan();
  return bit_cast<float>(u32(round_sum(kFloat32, sum)));
}

// Each lane's sum of its `terms`, which the warp adds up again if it is wanted and open. The whole
// warp must call it, with terms that differ only in where they start and in their count.
SB_INLINE float rounded(const Enclosure& sum, const Products& terms, bool wanted, bool forced) {
  const Rounded<float> attempt = sum.settle(kFloat32);
  const bool is_open = (!attempt.settled || forced) && is_finite(sum.upper);
  float value = attempt.value;
  SB_NO_UNROLL
  for (u32 open = __ballot_sync(kWholeWarp, wanted && is_open); open != 0; open &= open - 1) {
    const int owner = __ffs(open) - 1;
    const auto of_owner = [&](const void* first) {
      return reinterpret_cast<void*>(__shfl_sync(kWholeWarp, reinterpret_cast<u64>(first), owner));
    };
    Products own = terms;
    own.x.first = of_owner(terms.x.first), own.y.first = of_owner(terms.y.first);
    own.count = __shfl_sync(kWholeWarp, terms.count, owner);
    __syncwarp();
    const float repaired = sum_in_warp(own, forced);
    if (threadIdx.x % kWarp == owner) value = repaired;
  }
  return value;
}

}  // namespace sb
