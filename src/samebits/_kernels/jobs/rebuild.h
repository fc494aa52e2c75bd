// From the products of residues back to the elements; see jobs/residues.h.
#pragma once

#include "jobs/intervals.h"
#include "jobs/residues.h"

namespace sb {

// The integer x with these residues and |x| < 0.49 P, as x = (sum of c M) - q P in 26-bit limbs.
// Needs Slots >= p.moduli, with zero weights past the moduli, and P < 2^(26 Limbs).
template <int Slots, int Limbs>
SB_INLINE Estimate<double> rebuild(const Residues& p, const int (&c)[Slots]) {
  i64 limb[Limbs] = {}, fraction[2] = {};
  SB_UNROLL
  for (int k = 0; k < Slots; ++k) {
    SB_UNROLL
    for (int i = 0; i < Limbs; ++i) limb[i] += i64(c[k]) * p.modulus[k].multiple[i];
    SB_UNROLL
    for (int i = 0; i < 2; ++i) fraction[i] += i64(c[k]) * p.modulus[k].fraction[i];
  }
  constexpr i64 kLimb = i64(1) << kLimbBits;
  const i64 q = (fraction[1] + (fraction[0] >> kLimbBits) + kLimb / 2) >> kLimbBits;
  SB_UNROLL
  for (int i = 0; i < Limbs; ++i) {
    limb[i] -= q * p.product_limbs[i];
    if (i > 0) limb[i] += limb[i - 1] >> kLimbBits, limb[i - 1] &= kLimb - 1;
  }
  const auto part = [&](int i) {
    return double(limb[i + 1] * kLimb + limb[i]) * power_of_two(kLimbBits * i);
  };
  const Pair<double> top = two_sum(part(Limbs - 2), part(Limbs - 4));
  Estimate<double> x = {top.value, top.error, 0};
  if constexpr (Limbs == 6) x.add(part(0));
  return x;
}

SB_COLD bool store_closely(const Buffers& b, const Product& p, i64 a_line, i64 column,
                           Tally<double, kProducts> tally) {
  const Axis* axes = p.reduction.axes;
  const Offsets at = advanced(advanced({}, axes[1].stride, a_line), axes[0].stride, column);
  return store_estimate(b, p.reduction, at, tally) ||
         store_if_evident(b, p, a_line, p.a_lines + column, at);
}

// False if the element needs to be summed term by term. Type is the result's, or kAny; see rebuild
// for the rest.
template <int Slots, int Limbs, int Type>
SB_INLINE bool store_rebuilt(const Buffers& b, const Residues& p, const ProductRow& row,
                             i64 column) {
  const Product& product = p.product;
  const Reduction& r = product.reduction;
  const int* residues =
      product.at<int>(b, product.planes_at) + row.line * p.padded_columns + column;

  int c[Slots];
  SB_UNROLL
  for (int k = 0; k < Slots; ++k)
    c[k] = read<int>(reinterpret_cast<const char*>(residues) + p.modulus[k].plane_at);
  const i64 b_line = product.a_lines + column;
  const double largest = *product.fact(b, kLargestEntry, b_line),
               loss = *product.fact(b, kLoss, b_line);
  const double scale = *product.fact(b, kScale, b_line);
  issue_loads();
  Estimate<double> x = rebuild<Slots, Limbs>(p, c);
  x.slack += 0.7 * (row.facts[kLoss] * largest +
                    row.facts[kLargestEntry] * loss);  // slack counts 1.5 times
  const Tally<double, kProducts> tally = row.unscaled(x, scale, 0.0);
  if (Type != kAny && r.addend_type == kAny && r.rounds_fast_pass()) {
    const Rounded<double> quick = settle_quickly(Type, tally.sum[0]);
    store_bits(Type, b.out + row.at.out + column * size_of(Type), encode(Type, quick.value));
    if (quick.settled) return true;
  }
  return store_closely(b, product, row.line, column, tally);
}

SB_COLD bool store_rebuilt_anyhow(const Buffers& b, const Residues& p, i64 line, i64 column) {
  const ProductRow row(b, p.product, line);
  return p.moduli <= 13 ? store_rebuilt<13, 4, kAny>(b, p, row, column)
                        : store_rebuilt<kMaxModuli, kLimbs, kAny>(b, p, row, column);
}

SB_INLINE bool store_exactly_rebuilt(const Buffers& b, const Residues& p, const ProductRow& row,
                                     i64 column) {
  if (p.product.reduction.formula.type != kFloat64)
    return store_rebuilt_anyhow(b, p, row.line, column);
  return store_rebuilt<kMaxModuli, kLimbs, kFloat64>(b, p, row, column);
}

// Four neighbouring columns of a narrow result, for which 64 bits of x / P nearly always do.
class FourColumns {
 public:
  SB_INLINE FourColumns(const Buffers& b, const Residues& p, i64 first)
      : first_(first), count_(int(lesser<i64>(p.product.columns - first, 4))) {
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      facts_[i] = Facts(b, p.product, p.product.a_lines + first + lesser(i, count_ - 1));
  }

  // Calls leave(column) for each element of this row that needs to be summed term by term.
  template <class Leave>
  SB_INLINE void store(const Buffers& b, const Residues& p, i64 line, Leave leave) const {
    const Reduction& r = p.product.reduction;
    const Facts row(b, p.product, line);
    i64 fractions[4];
    p.moduli <= 8 ? add_fractions<8>(b, p, line, fractions)
                  : add_fractions<6>(b, p, line, fractions);
    Interval<double> sums[4];
    SB_UNROLL
    for (int i = 0; i < 4; ++i) {
      const double x = double(fractions[i]) * p.fraction_unit, both = row.scale * facts_[i].scale;
      const double scale = both >= 0x1p-800 && both <= 0x1p800 ? both : real_of(-1);
      const double error =
          fused(row.loss, facts_[i].largest, fused(row.largest, facts_[i].loss, p.fraction_error));
      sums[i] = {x * scale, fused(magnitude(x), 0x1p-50, 1.001 * error) * scale};
    }
    const Offsets at = advanced(advanced({}, r.axes[1].stride, line), r.axes[0].stride, first_);
    u32 open = 0;
    with_narrow_type(r.formula.type, [&](auto type) {
      open = store_four<decltype(type)::value>(b, r, at, sums, count_);
    });
    SB_NO_UNROLL
    for (; open != 0; open &= open - 1) {
      const i64 column = first_ + 63 - leading_zeros(open & (0 - open));
      if (!store_rebuilt_anyhow(b, p, line, column)) leave(column);
    }
  }

 private:
  struct Facts {
    double largest, loss, scale;

    Facts() = default;
    SB_INLINE Facts(const Buffers& b, const Product& p, i64 line)
        : largest(*p.fact(b, kLargestEntry, line)),
          loss(*p.fact(b, kLoss, line)),
          scale(*p.fact(b, kScale, line)) {}
  };

  // 2^64 x / P, as the sum of 2^64 c M / P modulo 2^64.
  template <int AtOnce>
  SB_INLINE void add_fractions(const Buffers& b, const Residues& p, i64 line,
                               i64 (&fractions)[4]) const {
    const char* products =
        p.product.at<char>(b, p.product.planes_at + 4 * (line * p.padded_columns + first_));
    static_assert(kModulusSlots % AtOnce == 0);
    u32 top[4] = {};
    u64 middle[4] = {};
    i64 bottom[4] = {};
    SB_NO_UNROLL
    for (int first = 0; first < (AtOnce == 8 ? 8 : p.moduli); first += AtOnce) {
      Four<4> c[AtOnce];
      SB_UNROLL
      for (int k = 0; k < AtOnce; ++k)
        c[k] = read<Four<4>>(products + p.modulus[first + k].plane_at);
      issue_loads();
      SB_UNROLL
      for (int k = 0; k < AtOnce; ++k) {
        const int* weight = p.modulus[first + k].long_fraction;
        SB_UNROLL
        for (int i = 0; i < 4; ++i) {
          const i64 product = int(c[k].word[i]);
          bottom[i] += product * weight[0], middle[i] += u64(product * weight[1]),
              top[i] += c[k].word[i] * u32(weight[2]);
        }
      }
    }
    SB_UNROLL
    for (int i = 0; i < 4; ++i)
      fractions[i] = i64((u64(top[i]) << 32) + middle[i] + u64(bottom[i] >> 28));
  }

  i64 first_;
  int count_;
  Facts facts_[4];
};

}  // namespace sb
