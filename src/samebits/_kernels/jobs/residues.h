// A dense product through INT8 GEMM (Ozaki, Uchino and Imamura's scheme II). Lines are scaled and
// rounded to integers, multiplied modulo several coprime moduli, and the integer products rebuilt
// by the Chinese remainder theorem. docs/matmul.md has the bound.
#pragma once

#include "jobs/blocked.h"
#include "jobs/product.h"

namespace sb {

constexpr int kMaxModuli = 20, kModulusSlots = 24, kLimbs = 6, kLimbBits = 26;
constexpr int kChoices = 8;  // numbers of moduli that a survey weighs

// The facts that this route keeps in the places of the norms.
constexpr int kLargestEntry = kNorm0, kLoss = kNorm1, kLineNorm = kNorm2;

// With P the product of the moduli, M is 1 modulo this one and 0 modulo the others.
struct Modulus {
  double reciprocal, high_weight;  // 1 / m, and 2^40 modulo m
  i64 plane_at;                    // of its products, in bytes
  int value, high_weight_bits;
  int multiple[kLimbs];  // M
  int fraction[2];       // 2^52 M / P, rounded
  int long_fraction[4];  // 2^92 M / P, rounded, in signed parts of 28, 32 and 32 bits
};

// _plans.work.residues describes each field.
struct Residues {
  i64 moduli, padded_rows, padded_columns, groups, stretch, stretches, partials_at;
  double fraction_unit, fraction_error;  // 2^-64 P, and what summing long_fraction may lose of x
  double norm_limit[kChoices];           // for this number of moduli, and for the next few
  i64 product_limbs[kLimbs];
  Modulus modulus[kModulusSlots];  // those past `moduli` have zero weights
  Product product;                 // of one batch

  SB_INLINE double* partial(const Buffers& b, i64 slot, i64 line) const {
    return product.at<double>(b, partials_at) + 2 * (slot * product.lines + line);
  }
};

// An e with norm 2^-e <= limit, within a bit of the least. Needs a finite norm.
SB_INLINE int exponent_for(double norm, double limit) {
  if (norm == 0) return 0;
  const int exponent = exponent_above(norm) - exponent_above(limit);
  return exponent + (Scaling(-exponent)(norm) > limit);
}

// Below the normal range a rounded norm may be far from the true one.
SB_INLINE bool can_scale(double norm) { return norm == 0 || (norm >= 0x1p-900 && is_finite(norm)); }

constexpr double kIntegerAnchor = 0x1.8p52;

// The low 32 bits of the integer in x = kIntegerAnchor + integer.
SB_INLINE u32 low_bits(double anchored) { return u32(bits_of(anchored)); }

// A scaled entry, rounded to the integer 2^40 high + low. Unless Wide it is under 2^51, all in low.
template <bool Wide>
struct Integer {
  double high, low;
  u32 high_bits, own_bits;

  // Returns the loss.
  SB_INLINE double set(double x) {
    if constexpr (Wide) {
      const double anchored = fused(x, 0x1p-40, kIntegerAnchor);
      high = anchored - kIntegerAnchor, high_bits = low_bits(anchored);
      x = fused(high, -0x1p40, x);
    }
    const double anchored = x + kIntegerAnchor;
    low = anchored - kIntegerAnchor, own_bits = low_bits(anchored);
    return magnitude(x - low);
  }

  // The low byte is the residue of least magnitude. The quotient is the nearest integer, because
  // v / m is at least 1 / 2m from a tie when m is odd, and for 256 either neighbour gives -128.
  SB_INLINE u32 residue(const Modulus& m) const {
    const double v = Wide ? fused(high, m.high_weight, low) : low;
    const u32 v_bits = Wide ? high_bits * m.high_weight_bits + own_bits : own_bits;
    return v_bits - m.value * low_bits(fused(v, m.reciprocal, kIntegerAnchor));
  }
};

struct alignas(8) EightBytes {
  u32 word[2];
};
struct alignas(16) SixteenBytes {
  u32 word[4];

  template <int Size>
  SB_INLINE u64 element(int i) const {
    if constexpr (Size == 8) return word[2 * i] | u64(word[2 * i + 1]) << 32;
    return Size == 4 ? word[i] : u16(word[i / 2] >> 16 * (i % 2));
  }
};

// For a line that cannot be scaled. Its residues and losses stay unwritten, and are never used.
SB_COLD void mark_infinities(const Buffers& b, const Residues& p, i64 line, Operand source,
                             Range range, int group) {
  for (i64 first = range.begin + 32 * group; first < range.end; first += 32 * p.groups) {
    u32 infinite = 0;
    SB_NO_UNROLL
    for (int i = 0; i < 32 && first + i < p.product.reduction.length; ++i)
      infinite |=
          u32(!is_finite(load_double(source.type, source.first + (first + i) * source.term_step)))
          << i;
    p.product.mask(b, line, first / 32) = infinite;
  }
}

template <int Element, bool Wide, class Bytes>
SB_INLINE void take_residues_of(const Buffers& b, const Residues& p, i64 line, i64 stretch,
                                int group) {
  constexpr int kRun = sizeof(Bytes);
  const Product& product = p.product;
  const Reduction& r = product.reduction;
  const bool of_a = line < product.a_lines;
  const i64 own = of_a ? line : line - product.a_lines;
  const int type = type_or<Element>(of_a ? r.x_type : r.y_type);
  const char* source =
      of_a ? b.in[kX] + own * r.axes[1].stride.x : b.in[kY] + own * r.axes[0].stride.y;
  const i64 step = of_a ? r.run.stride.x : r.run.stride.y;
  const i64 plane = (of_a ? p.padded_rows : p.padded_columns) * product.depth;
  char* panel = product.at<char>(b, of_a ? 0 : product.b_at) + own * product.depth;

  const double norm = *product.fact(b, kLineNorm, line);
  const Range range = Range{0, product.depth}.piece(stretch, p.stretch);
  if (!can_scale(norm)) return mark_infinities(b, p, line, {source, type, 0, step}, range, group);
  const Scaling scale(-exponent_for(norm, p.norm_limit[0]));
  double loss = 0, largest = 0;
  SB_NO_UNROLL
  for (i64 first = range.begin + group * kRun; first < range.end; first += p.groups * kRun) {
    const int present = int(lesser<i64>(r.length - first, kRun));
    const char* from = source + (present > 0 ? first : 0) * step;
    u64 bits[kRun];
    constexpr int kSize = size_of(Element);
    if (Element != kAny && step == kSize && present == kRun &&
        reinterpret_cast<u64>(from) % 16 == 0) {
      SB_UNROLL
      for (int i = 0; i < kRun; i += 16 / kSize) {
        const SixteenBytes whole = read<SixteenBytes>(from + i * kSize);
        SB_UNROLL
        for (int j = 0; j < 16 / kSize; ++j) bits[i + j] = whole.element<kSize>(j);
      }
    } else {
      SB_UNROLL
      for (int i = 0; i < kRun; ++i) {
        bits[i] = load_bits(type, from);
        if (i + 1 < present) from += step;
      }
    }
    issue_loads();
    Integer<Wide> integers[kRun];
    u32 nonzero = 0;
    SB_UNROLL
    for (int i = 0; i < kRun; ++i) {
      const double x = to_nearest_double(type, i < present ? bits[i] : 0), scaled = scale(x);
      nonzero |= u32(x != 0) << i;
      largest = greater(magnitude(scaled), largest);
      loss += integers[i].set(scaled);
      if (is_wide(type) && x != 0 && magnitude(scaled) < 0x1p-400) loss += 0x1p-400;  // underflow
    }
    char* mask = reinterpret_cast<char*>(&product.mask(b, line, first / 32)) + first % 32 / 8;
    store_bits(kRun == 8 ? kUint8 : kUint16, mask, nonzero);
    SB_NO_UNROLL
    for (int k = 0; k < p.moduli; ++k) {
      Bytes bytes;
      SB_UNROLL
      for (int i = 0; i < kRun; i += 4) {
        const auto residue = [&](int j) { return integers[i + j].residue(p.modulus[k]); };
        bytes.word[i / 4] = low_bytes(residue(0), residue(1), residue(2), residue(3));
      }
      write(panel + k * plane + first, bytes);
    }
  }
  double* partial = p.partial(b, stretch * p.groups + group, line);
  partial[0] = loss, partial[1] = largest;
}

// p.groups neighbouring threads share a stretch of one line, and the next ones take the next lines,
// so that a block reads whole sectors in either layout.
template <bool Wide>
SB_INLINE void take_residues(const Buffers& b, const Residues& p, i64 item) {
  const u32 team = u32(item) / u32(p.groups), lines = u32(p.product.fresh_lines);
  const u32 line = team % lines, stretch = team / lines, group = u32(item) % u32(p.groups);
  if (stretch >= p.stretches) return;
  with_float_type(int(p.product.reduction.element()), [&](auto element) {
    constexpr int kFixed = decltype(element)::value;
    // Loops of their own only for the pairs that are common.
    constexpr int kElement = kFixed == kFloat32 || (kFixed == kFloat64) == Wide ? kFixed : kAny;
    if constexpr (Wide || is_wide(kElement)) {
      take_residues_of<kElement, Wide, EightBytes>(b, p, line, stretch, group);
    } else {
      take_residues_of<kElement, Wide, SixteenBytes>(b, p, line, stretch, group);
    }
  });
}

SB_INLINE void gather_facts(const Buffers& b, const Residues& p, i64 line) {
  const Product& product = p.product;
  if (line >= product.fresh_lines) return;
  note_span(b, product, line);
  double loss = 0, largest = 0;
  SB_UNROLL_BY_8
  for (i64 slot = 0; slot < p.stretches * p.groups; ++slot) {
    loss += p.partial(b, slot, line)[0], largest = greater(p.partial(b, slot, line)[1], largest);
  }
  const double norm = *product.fact(b, kLineNorm, line), nan = real_of(-1);
  *product.fact(b, kLoss, line) = loss;
  *product.fact(b, kLargestEntry, line) = largest > 0 ? largest + 0.5 : 0;  // rounded entries too
  *product.fact(b, kScale, line) =
      can_scale(norm) ? power_of_two(exponent_for(norm, p.norm_limit[0])) : nan;
  *product.fact(b, kRounds, line) = 0;
  *product.fact(b, kFlushed, line) = is_finite(norm) ? 0 : norm;
}

}  // namespace sb
