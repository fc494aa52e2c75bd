// Elementwise arithmetic with a complex result. SB_ELEMENT is the type of every part of the
// operands and of the result, or kAny.
#include "cuda/grid.h"
#include "jobs/complex.h"

using namespace sb;

SB_INLINE void apply_at(const Buffers& b, const ComplexElementwise& p, i64 element) {
  if (element >= p.count) return;
  const Offsets at = locate(p.axes, p.rank, element);
  store_parts(type_or<SB_ELEMENT>(p.type), b.out + at.out,
              apply_complex<SB_ELEMENT>(p, load_operands<SB_ELEMENT>(b, p, at)));
}

SB_KERNEL(complex_elementwise, ComplexElementwise, kBlock) { apply_at(b, p, thread_index()); }

// Elements of complex64 are too small to keep the memory busy one at a time. So for two operands
// along one axis, a thread takes kShare of them, a block apart.
constexpr int kShare = 4;

#if SB_IS_COMPLEX64

using Single = Complex<float>;

SB_INLINE i64 index_of(int i) { return (i64(blockIdx.x) * kShare + i) * kBlock + threadIdx.x; }

SB_INLINE bool are_whole(const char* first, i64 step) {
  return (reinterpret_cast<u64>(first) | step) % sizeof(Single) == 0;
}

SB_INLINE void load_share(const Buffers& b, const ComplexElementwise& p, int k, i64 step,
                          Single (&x)[kShare]) {
  if (!p.is_immediate(k) && p.imaginary[k] == kStored && are_whole(b.in[k], step)) {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) x[i] = read<Single>(b.in[k] + index_of(i) * step);
  } else {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const Complex<u64> parts = p.load_parts<kFloat32>(b, k, index_of(i) * step);
      x[i] = {bit_cast<float>(u32(parts.re)), bit_cast<float>(u32(parts.im))};
    }
  }
}

// Stores the results that an attempt settles, and returns a bit for each of the others.
SB_INLINE u32 attempt_share(const Buffers& b, const ComplexElementwise& p) {
  Single x[kShare], y[kShare];
  load_share(b, p, 0, p.axes[0].stride.x, x);
  load_share(b, p, 1, p.axes[0].stride.y, y);
  u32 unsettled = 0;
  const auto each = [&](auto form, auto operation) {
    constexpr int kOperation = decltype(operation)::value;
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      Complex<u64> bits;
      if constexpr (decltype(form)::value == kEachPart) {
        bits = {apply_in(kFloat32, kOperation, x[i].re, y[i].re, 0.f),
                apply_in(kFloat32, kOperation, x[i].im, y[i].im, 0.f)};
      } else {
        const auto tried = attempt<kOperation, true, kCarefully, double>({x[i].re, x[i].im},
                                                                         {y[i].re, y[i].im}, {});
        bits = round_parts(kFloat32, tried.value);
        if (!tried.settled) unsettled |= 1u << i;
        if (!tried.settled) continue;
      }
      write(b.out + index_of(i) * p.axes[0].stride.out, Complex<u32>{u32(bits.re), u32(bits.im)});
    }
  };
  const auto by_form = [&](auto operation) {
    p.form == kWhole ? each(Constant<kWhole>{}, operation) : each(Constant<kEachPart>{}, operation);
  };
  if (p.operation == kAdd) each(Constant<kEachPart>{}, Constant<kAdd>{});
  if (p.operation == kSubtract) each(Constant<kEachPart>{}, Constant<kSubtract>{});
  if (p.operation == kMultiply) by_form(Constant<kMultiply>{});
  if (p.operation == kDivide) by_form(Constant<kDivide>{});
  return unsettled;
}

SB_KERNEL(complex_along_line, ComplexElementwise, kBlock, 4) {
  const bool is_quick =
      !p.forced && index_of(kShare - 1) < p.count && are_whole(b.out, p.axes[0].stride.out);
  u32 unsettled = is_quick ? attempt_share(b, p) : (1u << kShare) - 1;
  for (; unsettled != 0; unsettled &= unsettled - 1) apply_at(b, p, index_of(__ffs(unsettled) - 1));
}

#endif
