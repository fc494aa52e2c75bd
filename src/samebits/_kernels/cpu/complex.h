// Elementwise loops with a complex result. A slab is staged as pairs of floats or doubles.
#pragma once

#include "cpu/elementwise.h"
#include "jobs/complex.h"

namespace sb {

constexpr int kComplexSlab = 512;

struct SlabbedComplex : ComplexElementwise {
  Slabs slabs;
};

// Calls visit(offset, index of the first element) for each line of a slab.
template <class Visit>
SB_INLINE void for_each_line(Pitch pitch, Slab slab, Visit visit) {
  for (int plane = 0, first = 0; plane < slab.planes; ++plane) {
    for (int row = 0; row < slab.rows; ++row, first += slab.columns)
      visit(plane * pitch.plane + row * pitch.row, first);
  }
}

template <class From, class T>
SB_COLD void gather_pairs(T* room, const char* from, Pitch pitch, Slab slab) {
  for_each_line(pitch, slab, [=](i64 offset, int first) {
    const char* line = from + offset;
    T* to = room + 2 * first;
    if (pitch.column == 2 * sizeof(From)) {
      for (i64 i = 0; i < 2 * slab.columns; ++i) to[i] = T(read<From>(line + i * sizeof(From)));
      return;
    }
    for (i64 i = 0; i < slab.columns; ++i, line += pitch.column)
      to[2 * i] = T(read<From>(line)), to[2 * i + 1] = T(read<From>(line + sizeof(From)));
  });
}

template <class T>
class StagedPairs {
 public:
  const char* in[3];  // those that the operation lacks repeat the first

  SB_INLINE StagedPairs(const Buffers& b, const SlabbedComplex& p)
      : b_(b), p_(p), count_(operands_of(int(p.operation))) {
    for (int k = 0; k < count_; ++k) {
      if (!p.is_immediate(k)) continue;
      const Complex<u64> bits = p.load_parts(b, k, 0);
      const T re = T(to_double(int(p.operand_type[k]), bits.re));
      const T im = T(to_double(p.imaginary_type(k), bits.im));
      const i64 most = p.slabs.columns * p.slabs.rows * p.slabs.planes;
      for (i64 i = 0; i < most; ++i) room_[k][2 * i] = re, room_[k][2 * i + 1] = im;
    }
  }

  SB_INLINE void stage(const Offsets& at, Slab slab) {
    for (int k = 0; k < 3; ++k) in[k] = k < count_ ? operand(k, at, slab) : in[0];
  }

 private:
  SB_COLD const char* operand(int k, const Offsets& at, Slab slab) {
    T* const room = room_[k];
    const char* const result = reinterpret_cast<const char*>(room);
    if (p_.is_immediate(k)) return result;
    const auto own = [k](const Offsets& all) { return k == 0 ? all.x : k == 1 ? all.y : all.z; };
    const int type = int(p_.operand_type[k]);
    const char* const from = b_.in[k] + own(at);
    const Pitch pitch = pitch_of(p_.axes, own);
    if (p_.imaginary[k] == kStored) {
      if (type == kTypeOf<T> && pitch.is_dense(slab, 2 * sizeof(T))) return from;
      type == kTypeOf<T> ? gather_pairs<T>(room, from, pitch, slab)
                         : gather_pairs<float>(room, from, pitch, slab);
      return result;
    }
    alignas(64) T aside[kComplexSlab];
    const char* const reals = staged(aside, type, from, pitch, slab);
    const bool repeats = p_.imaginary[k] == kSameAsReal;
    const T zero = p_.imaginary[k] == kMinusZero ? -T(0) : T(0);
    for (i64 i = 0, count = slab.count(); i < count; ++i) {
      const T value = read<T>(reals + i * sizeof(T));
      room[2 * i] = value, room[2 * i + 1] = repeats ? value : zero;
    }
    return result;
  }

  alignas(64) T room_[3][2 * kComplexSlab];
  const Buffers& b_;
  const SlabbedComplex& p_;
  const int count_;
};

// The even lanes of two vectors, interleaved, and the odd ones. This parts pairs, though not in
// their order, and doing it again restores them.
SB_INLINE Complex<Reals> unzipped(Reals x, Reals y) {
#if defined(__AVX512F__)
  return {_mm512_maskz_unpacklo_pd(kAllLanes, x, y), _mm512_maskz_unpackhi_pd(kAllLanes, x, y)};
#elif defined(__AVX2__)
  return {_mm256_unpacklo_pd(x, y), _mm256_unpackhi_pd(x, y)};
#else
  return {Reals{x[0], y[0]}, Reals{x[1], y[1]}};
#endif
}

template <class T>
SB_INLINE Complex<Reals> load_pairs(const char* from) {
  return unzipped(load_reals<T>(from, 0), load_reals<T>(from, 1));
}

template <class T>
SB_INLINE void store_pairs(char* to, const Complex<Reals>& x) {
  const Complex<Reals> halves = unzipped(x.re, x.im);
  if constexpr (sizeof(T) == 8) return write(to, halves.re), write(to + sizeof(Reals), halves.im);
  write(to, __builtin_convertvector(halves.re, Floats));
  write(to + sizeof(Floats), __builtin_convertvector(halves.im, Floats));
}

SB_INLINE Complex<Reals> with_usual_nans(const Complex<Reals>& x) {
  const Reals nan = real_of(Mask{} + i64(FloatFormat(kFloat64).nan()));
  return {x.re != x.re ? nan : x.re, x.im != x.im ? nan : x.im};
}

template <class T>
SB_COLD void apply_one_by_one(const SlabbedComplex& p, const char* const (&in)[3], char* out,
                              int first, int end) {
  constexpr int kType = kTypeOf<T>;
  for (i64 at = first * 2 * sizeof(T); first < end; ++first, at += 2 * sizeof(T)) {
    ComplexOperands x;
    for (int k = 0; k < 3; ++k) {
      x.types[k] = {kType, kType};
      x.bits[k] = {load_bits(kType, in[k] + at), load_bits(kType, in[k] + at + sizeof(T))};
    }
    store_parts(kType, out + at, apply_complex<kType>(p, x));
  }
}

// `lanes(x, y, z)` makes an attempt on a vector of elements.
template <class T, class Lanes>
SB_INLINE void apply_by_vectors(const SlabbedComplex& p, const char* const (&in)[3], char* out,
                                int count, Lanes lanes) {
  const char *const x = in[0], *const y = in[1], *const z = in[2];
  int first = 0;
  for (const int last = p.forced ? -1 : count - kLanes; first <= last; first += kLanes) {
    const i64 at = first * 2 * sizeof(T);
    const Attempt<Reals> tried =
        lanes(load_pairs<T>(x + at), load_pairs<T>(y + at), load_pairs<T>(z + at));
    if (__builtin_expect(lanes_of(tried.settled) == kAllLanes, true)) {
      store_pairs<T>(out + at, tried.value);
    } else {
      apply_one_by_one<T>(p, in, out, first, first + kLanes);
    }
  }
  apply_one_by_one<T>(p, in, out, first, count);
}

template <class T, int Op>
SB_COLD void apply_whole_block(const SlabbedComplex& p, const char* const (&in)[3], char* out,
                               int count) {
  const auto lanes = [](const auto& x, const auto& y, const auto& z)
                         __attribute__((always_inline)) {
                           constexpr bool kNarrow = sizeof(T) == 4;
                           if constexpr (!(kNarrow && Op == kFma)) {  // which has only one way
                             const Attempt<Reals> quick = attempt<Op, kNarrow, kQuickly>(x, y, z);
                             if (__builtin_expect(lanes_of(quick.settled) == kAllLanes, true))
                               return quick;
                           }
                           const Attempt<Reals> careful = attempt<Op, kNarrow, kCarefully>(x, y, z);
                           return Attempt<Reals>{with_usual_nans(careful.value), careful.settled};
                         };
  apply_by_vectors<T>(p, in, out, count, lanes);
}

template <class T>
SB_COLD void apply_complex_block(const SlabbedComplex& p, const char* const (&in)[3], char* out,
                                 int count) {
  if (p.form == kEachPart) {
    return with_operation(p.operation, [&](auto known) {
      constexpr int kOp = decltype(known)::value;
      if constexpr (kOp != kSqrt)
        apply_block<kTypeOf<T>, kOp, T>(in[0], in[1], in[2], out, 2 * count);
    });
  }
  if (p.form == kWhole) {
    return with_whole_operation(p.operation, [&](auto known) {
      apply_whole_block<T, decltype(known)::value>(p, in, out, count);
    });
  }
  apply_by_vectors<T>(p, in, out, count, [form = int(p.form)](auto x, auto, auto) {
    return Attempt<Reals>{with_usual_nans(moved(form, x)), Reals{} == Reals{}};
  });
}

// Needs operands that the result's type holds exactly.
template <class T>
void complex_staged(const Buffers& b, const SlabbedComplex& p, i64 task) {
  constexpr int kSize = 2 * sizeof(T);
  StagedPairs<T> x(b, p);
  alignas(64) char aside[kComplexSlab * kSize];
  const Pitch pitch = pitch_of_result(p);
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& at, Slab slab) {
    x.stage(at, slab);
    const bool directly = pitch.is_dense(slab, kSize);
    apply_complex_block<T>(p, x.in, directly ? b.out + at.out : aside, slab.count());
    if (directly) return;
    for_each_line(pitch, slab, [&](i64 offset, int first) {
      char* to = b.out + at.out + offset;
      for (i64 i = 0; i < slab.columns; ++i)
        __builtin_memcpy(to + i * pitch.column, aside + (first + i) * kSize, kSize);
    });
  });
}

inline void complex_mixed(const Buffers& b, const SlabbedComplex& p, i64 task) {
  for_each_place(p, task, [&](const Offsets& at) {
    store_parts(int(p.type), b.out + at.out, apply_complex<kAny>(p, load_operands<kAny>(b, p, at)));
  });
}

}  // namespace sb
