// The operands of a fused product, as float64s in the order in which its loops read them.
//
// A *panel* holds a chunk of the terms of kLanes lines: a vector for each term, a lane for each
// line. Lanes past the last line repeat it.
#pragma once

#include "cpu/stage.h"
#include "jobs/blocked.h"

namespace sb {

constexpr int kChunk = 128;  // terms
constexpr int kPitch = 129;  // vectors between panels, which keeps them in different cache sets

using Ints = int __attribute__((vector_size(4 * kLanes)));

// Integers of one or two bytes. GCC would convert a vector of them lane by lane.
template <class T>
SB_INLINE Ints load_vector(const char* from) {
#if defined(__AVX2__)
  constexpr bool kSigned = T(-1) < 0;
  __m128i x = _mm_setzero_si128();
  if constexpr (kLanes * sizeof(T) == 16) x = read<__m128i>(from);
  if constexpr (kLanes * sizeof(T) == 8) x = _mm_cvtsi64_si128(read<i64>(from));
  if constexpr (kLanes * sizeof(T) == 4) x = _mm_cvtsi32_si128(read<int>(from));
#endif
#if defined(__AVX512F__)
  if (sizeof(T) == 1) return Ints(kSigned ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
  return Ints(kSigned ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x));
#elif defined(__AVX2__)
  if (sizeof(T) == 1) return Ints(kSigned ? _mm_cvtepi8_epi32(x) : _mm_cvtepu8_epi32(x));
  return Ints(kSigned ? _mm_cvtepi16_epi32(x) : _mm_cvtepu16_epi32(x));
#else
  return Ints{read<T>(from), read<T>(from + sizeof(T))};
#endif
}

// kLanes neighbouring elements, as load_double reads them.
SB_INLINE Reals load_entries(int type, const char* from) {
  const auto whole = [](auto x) { return widen(__builtin_convertvector(x, Floats)); };
  switch (type) {
    case kFloat32:
      return load_reals<float>(from, 0);
    case kFloat64:
      return load_reals<double>(from, 0);
    case kBfloat16:
      return widen(Floats(load_vector<short>(from) * 0x10000));
    case kFloat16: {  // as widen_float16 does
      const Ints bits = load_vector<short>(from), body = (bits & 0x7fff) << 13;
      const Ints finite = Ints(Floats(body) * 0x1p112f), sign = (bits & ~0x7fff) * 0x10000;
      return widen(Floats(finite | ((body >= 0x0f800000) & 0x7f800000) | sign));
    }
    case kBool:
      return whole((load_vector<u8>(from) != 0) & 1);
    case kUint8:
      return whole(load_vector<u8>(from));
    case kInt8:
      return whole(load_vector<signed char>(from));
    case kUint16:
      return whole(load_vector<u16>(from));
    case kInt16:
      return whole(load_vector<short>(from));
    case kInt32:
      return __builtin_convertvector(read<Ints>(from), Reals);
    case kInt64: {
      const Reals x = __builtin_convertvector(read<Mask>(from), Reals);
      return magnitude(x) < 0x1p53 ? x : splat<Reals>(real_of(-1));
    }
    default:
      return gather_lanes(type, from, size_of(type), kLanes);
  }
}

SB_INLINE void transpose_square(Reals (&x)[kLanes]) {
  constexpr int kHalf = kLanes / 2;
  SB_UNROLL
  for (int done = 1; done < kLanes; done *= 2) {
    Reals mixed[kLanes];
    SB_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      const Reals a = x[i], b = x[i + kHalf];
      mixed[2 * i] = from_lanes([&](int j) { return j % 2 ? b[j / 2] : a[j / 2]; });
      mixed[2 * i + 1] =
          from_lanes([&](int j) { return j % 2 ? b[kHalf + j / 2] : a[kHalf + j / 2]; });
    }
    SB_UNROLL
    for (int i = 0; i < kLanes; ++i) x[i] = mixed[i];
  }
}

// One panel, from lines whose terms are neighbours. Returns how many terms it took.
template <int Type>
SB_INLINE int pack_along(Reals* panel, const Operand& in, int lines, int terms, i64 ahead) {
  const int type = type_or<Type>(in.type);
  const char* line[kLanes];
  for (int i = 0; i < kLanes; ++i) line[i] = in.first + lesser(i, lines - 1) * in.line_step;
  int k = 0;
  for (; k + kLanes <= terms; k += kLanes) {
    Reals square[kLanes];
    SB_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      square[i] = load_entries(type, line[i] + k * size_of(type));
      __builtin_prefetch(line[i] + k * size_of(type) + ahead, 0, 2);
    }
    transpose_square(square);
    SB_UNROLL
    for (int i = 0; i < kLanes; ++i) panel[k + i] = square[i];
  }
  return k;
}

// Whole panels, from lines that are neighbours.
template <int Type>
SB_INLINE void pack_across(Reals* panels, const Operand& in, int count, int terms) {
  const int type = type_or<Type>(in.type);
  const i64 step = in.term_step, ahead = (count > 8 ? 4 : 16) * step;
  const char* from = in.first;
  for (int k = 0; k < terms; ++k, from += step) {
    for (int v = 0; v < count; ++v) {
      __builtin_prefetch(from + v * kLanes * size_of(type) + ahead, 0, 2);
      panels[v * kPitch + k] = load_entries(type, from + v * kLanes * size_of(type));
    }
  }
}

// Packs some terms of the lines from `first_line` on. With `reads_on`, it also prefetches the
// panel after its last.
SB_COLD void pack(Reals* panels, Operand in, int first_line, int lines, i64 first_term, int terms,
                  bool reads_on = false) {
  in.first += first_line * in.line_step + first_term * in.term_step;
  with_float_type(in.type, [&](auto fixed) {
    constexpr int kType = decltype(fixed)::value;
    const int type = type_or<kType>(in.type);
    const int across = in.line_step == size_of(type) ? lines / kLanes : 0;
    if (across > 0) pack_across<kType>(panels, in, across, terms);
    for (int v = across; v * kLanes < lines; ++v) {
      const Operand own = {in.first + v * kLanes * in.line_step, type, in.line_step, in.term_step};
      const int count = lesser(lines - v * kLanes, kLanes);
      Reals* panel = panels + v * kPitch;
      const i64 ahead = (v + 1) * kLanes < lines || reads_on ? kLanes * in.line_step : 0;
      int k =
          in.term_step == size_of(type) ? pack_along<kType>(panel, own, count, terms, ahead) : 0;
      for (; k < terms; ++k) {
        const char* term = own.first + k * in.term_step;
        panel[k] = from_lanes(
            [&](int i) { return load_double(type, term + lesser(i, count - 1) * in.line_step); });
      }
    }
  });
}

// An address for each term, which a tile prefetches as it goes by.
struct Trail {
  const char* first;
  i64 step;
};

// The trails that cover what some later `pack` will read, if that is contiguous either way.
class Trails {
 public:
  Trails() = default;
  SB_INLINE Trails(const Operand& in, int line, int lines, i64 term)
      : next_{in.first + line * in.line_step + term * in.term_step, in.term_step} {
    const int size = size_of(in.type);
    if (in.term_step == size) {
      left_ = lines, apart_ = in.line_step;
    } else if (in.line_step == size) {
      left_ = lines * size / 64 + 1, apart_ = 64;
    }
  }

  SB_INLINE bool are_left() const { return left_ > 0; }
  SB_INLINE Trail take() {
    const Trail trail = next_;
    return next_.first += apart_, --left_, trail;
  }

 private:
  Trail next_ = {};
  i64 apart_ = 0;
  int left_ = 0;
};

// The terms of a panel outside which it holds only zeros.
struct Span {
  int begin, end;

  SB_INLINE static Span of(const Reals* panel, int terms) {
    Span span = {0, terms};
    while (span.end > 0 && lanes_of(panel[span.end - 1] != 0) == 0) --span.end;
    while (span.begin < span.end && lanes_of(panel[span.begin] != 0) == 0) ++span.begin;
    return span.end > 0 ? span : Span{kChunk, 0};
  }
  SB_INLINE Span operator&(Span x) const { return {greater(begin, x.begin), lesser(end, x.end)}; }
  SB_INLINE Span operator|(Span x) const { return {lesser(begin, x.begin), greater(end, x.end)}; }
};

// What the chunks so far have shown of a panel's lines.
struct LineFacts {
  Reals norm;     // the sum of squares, and once concluded a bound on the 2-norm
  Reals grain;    // at most a power of two that divides every entry
  Reals largest;  // magnitude; only of wide lines, whose squares may leave the range

  SB_INLINE static LineFacts of_no_terms() {
    return {Reals{}, splat<Reals>(__builtin_inf()), Reals{}};
  }

  // Clearing an entry's lowest set bit takes that bit's value off it. If the bit lies in the
  // exponent, the entry is a power of two, and loses at most itself. The float64 before zero is a
  // NaN, which `lesser` passes over.
  template <bool Wide>
  SB_COLD void measure(const Reals* panel, Span span) {
    constexpr int kChains = 4;
    Reals sums[kChains] = {}, least[kChains] = {grain, grain, grain, grain}, most = largest;
    const auto take = [&](int chain, Reals entry) {
      const Reals x = magnitude(entry), lowest = x - real_of(bits_of(x) & (bits_of(x) - 1));
      sums[chain] = add_exact_product(sums[chain], x, x);
      least[chain] = lesser(real_of(bits_of(lowest) - 1), least[chain]);
      if (Wide) most = greater(x, most);
    };
    int k = span.begin;
    for (; k + kChains <= span.end; k += kChains) {
      SB_UNROLL
      for (int i = 0; i < kChains; ++i) take(i, panel[k + i]);
    }
    for (; k < span.end; ++k) take(0, panel[k]);
    norm += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    grain = lesser(lesser(least[0], least[1]), lesser(least[2], least[3])), largest = most;
  }

  // The factor is that of norm_bound. Squares that underflow are far too small to count in a sum
  // of 2^-900; outside that range the largest entry gives the bound. A NaN stays.
  SB_INLINE void conclude(i64 terms, bool wide) {
    const auto out_of_range = (norm < 0x1p-900) | (norm > 0x1p1000);
    norm = root(norm);
    if (wide) norm = out_of_range ? largest * (2 * root(double(terms))) : norm;
    norm *= 1 + 0x1p-20;
  }

  // False if any line has an infinity or NaN.
  SB_INLINE bool is_finite() const { return lanes_of(norm - norm != 0) == 0; }
};

// What the facts of two lines say of the terms of their product.
struct TermFacts {
  Reals size;   // at least the sum of their magnitudes, by Cauchy-Schwarz
  Reals grain;  // at most a power of two q that divides them all

  SB_INLINE TermFacts(const LineFacts& rows, int row, const LineFacts& columns)
      : size(columns.norm * rows.norm[row]), grain(columns.grain * rows.grain[row]) {}

  // The size to bound a plain sum of multiples of q by. Up to 2^53 q, no partial sum is rounded.
  SB_INLINE Reals unless_exact(Reals total) const {
    return total <= grain * 0x1p53 ? Reals{} : total;
  }

  SB_INLINE Reals nan_unless_finite() const { return size - size; }

  // Wide products underflow only if the grain is tiny. Then each step may lose 2^-1075, and so may
  // a bound.
  SB_INLINE Reals underflow_loss() const {
    return grain >= 0x1p-900 ? Reals{} : splat<Reals>(kUnderflowLoss);
  }
};

}  // namespace sb
