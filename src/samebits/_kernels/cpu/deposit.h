// Deposits long dense runs a block at a time. Vector code turns the terms into float64s and cuts
// those in two; the halves are added to bins by sign and exponent, and only the bins are deposited
// (after Neal's xsum).
#pragma once

#include "cpu/stage.h"
#include "jobs/reduction.h"

namespace sb {

// Whether float holds both operands, so that their products are exact in float64.
SB_INLINE bool is_narrow(const Reduction& p) {
  return !is_wide(int(p.x_type)) && !is_wide(int(p.y_type));
}

constexpr int kDepositBlock = 256;

using Words = u64 __attribute__((vector_size(8 * kLanes)));

// A float64 with exponent field f >= 1 is m 2^(f - 1075). With f = 32 bin + shift, the halves are
// the low 32 bits of m 2^shift and the other 52, so 4,096 terms cannot overflow a bin.
class Bins {
 public:
  explicit Bins(PlainSink sink) : sink_(sink) {}
  ~Bins() { flush(); }

  // Needs finite terms, padded with zeros to whole vectors.
  SB_COLD void add(const Reals* terms, int vectors) {
    if ((held_ += vectors * kLanes) > 4096) flush(), held_ = vectors * kLanes;
    if (!zeroed_) __builtin_memset(halves_, 0, sizeof halves_), zeroed_ = true;
    Words bin[kDepositBlock / kLanes], low[kDepositBlock / kLanes], high[kDepositBlock / kLanes];
    const u64 first = Words(terms[0])[0];
    Words differing = {}, lows = {}, highs = {};
    for (int v = 0; v < vectors; ++v) {
      const Words bits = Words(terms[v]), subnormal = Words(magnitude(terms[v]) < 0x1p-1022);
      const Words mantissa = (bits & ((u64(1) << 52) - 1)) | (~subnormal & u64(1) << 52);
      const Words shift = ((bits >> 52) - subnormal) & 31;
      bin[v] = bits >> 57, low[v] = mantissa << shift & kDigitMask,
      high[v] = mantissa >> (32 - shift);
      differing |= bits ^ first, lows += low[v], highs += high[v];
    }
    // Terms of one bin, as a constant's are, would each wait for the store before.
    if (lanes_of(differing >> 57 == 0) == kAllLanes) {
      for (int i = 0; i < kLanes; ++i) halves_[first >> 57] += Halves{lows[i], highs[i]};
      return;
    }
    for (int v = 0; v < vectors; ++v) {
      SB_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const auto lane = [&](const Words* from) {
          return read<u64>(reinterpret_cast<const char*>(from + v) + 8 * i);
        };
        halves_[lane(bin)] += Halves{lane(low), lane(high)};
      }
    }
  }

 private:
  using Halves = u64 __attribute__((vector_size(16)));
  static constexpr int kBins = 128;

  SB_COLD void flush() {
    for (int bin = 0; zeroed_ && bin < kBins; ++bin) {
      if ((halves_[bin][0] | halves_[bin][1]) == 0) continue;
      for (int half = 0; half < 2; ++half) {
        const int exponent = 32 * (bin % 64 + half) - 1075;
        // No term has a bit below the window, so this drops only zeros.
        const int excess = greater(sink_.base - exponent, 0);
        const u64 mantissa = halves_[bin][half] >> lesser(excess, 63);
        deposit(sink_, {mantissa, exponent + excess, bin >= 64, false});
      }
    }
    zeroed_ = false;
  }

  PlainSink sink_;
  int held_ = 0;
  bool zeroed_ = false;
  Halves halves_[kBins];
};

SB_COLD void deposit_one_by_one(const Buffers& b, const Reduction& p, const Offsets& at,
                                Range range, PlainSink sum, PlainSink squares) {
  with_type(p.element(), [&](auto element) {
    constexpr int kElement = decltype(element)::value;
    with_terms(p.terms, [&](auto terms) {
      constexpr int T = decltype(terms)::value;
      // Copies, or the compiler would reload them after every store to a word.
      const Buffers buffers = b;
      PlainSink sinks[2] = {sum, squares};
      if constexpr (T != kLargest)
        deposit_terms<kElement, T, 1>(buffers, p, at, range, {0, 1}, sinks[0], sinks[1]);
    });
  });
}

// Adds a block of terms. False, with nothing added, unless finite float64s hold them all exactly.
template <class Real>
SB_INLINE bool bin_terms(i64 terms, const char* x, const char* y, int vectors, Bins& sum,
                         Bins& squares) {
  Reals values[kDepositBlock / kLanes], products[kDepositBlock / kLanes],
      errors[kDepositBlock / kLanes];
  const bool has_products = terms >= kSquares, has_values = terms != kSquares && terms != kProducts;
  Mask held = Reals{} == 0;
  for (int v = 0; v < vectors; ++v) {
    const Reals a = load_reals<Real>(x, v);
    if (has_values) {
      values[v] = terms == kMagnitudes ? magnitude(a) : a;
      held &= a - a == 0;
    }
    if (has_products) {
      const Reals b = load_reals<Real>(y, v), product = products[v] = a * b;
      held &= product - product == 0;
      if constexpr (sizeof(Real) == 8) {
        errors[v] = product_error(a, b, product);
        held &= underflow_loss(a, b, product) == 0;
      }
    }
  }
  if (lanes_of(held) != kAllLanes) return false;
  Bins& of_products = has_values ? squares : sum;
  if (has_values) sum.add(values, vectors);
  if (has_products) of_products.add(products, vectors);
  if (has_products && sizeof(Real) == 8) of_products.add(errors, vectors);
  return true;
}

template <class Real>
void deposit_in_blocks(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                       PlainSink sum, PlainSink squares) {
  Stage<Real, kDepositBlock> x_stage, y_stage;
  Bins sum_bins(sum), squares_bins(squares);
  const Offsets stride = p.run.stride;
  i64 done = range.begin;
  for_each_run(p, at, range, [&](Offsets run, i64 left) {
    while (left > 0) {
      const int count = int(lesser<i64>(left, kDepositBlock));
      const char* x = x_stage(p.x_type, b.in[kX] + run.x, stride.x, count);
      const char* y =
          p.terms == kProducts ? y_stage(p.y_type, b.in[kY] + run.y, stride.y, count) : x;
      if (!bin_terms<Real>(p.terms, x, y, (count + kLanes - 1) / kLanes, sum_bins, squares_bins)) {
        deposit_one_by_one(b, p, at, {done, done + count}, sum, squares);
      }
      run = advanced(run, stride, count), left -= count, done += count;
    }
  });
}

// The exact route over `range`, which holds at most 2^29 terms.
SB_COLD void deposit_range(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                           i64* words) {
  const PlainSink sum = {words, int(p.window.base)};
  const PlainSink squares = {words + p.window.words, int(p.squares_window.base)};
  if (p.is_sparse() || range.size() < 128) return deposit_one_by_one(b, p, at, range, sum, squares);
  (is_narrow(p) ? deposit_in_blocks<float> : deposit_in_blocks<double>)(b, p, at, range, sum,
                                                                        squares);
}

}  // namespace sb
