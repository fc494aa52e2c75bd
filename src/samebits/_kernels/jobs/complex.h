// Elementwise arithmetic with a complex result. docs/complex-numbers.md defines it.
// A type here is that of a part, and an imaginary part lies right after its real part.
#pragma once

#include "arith/complex.h"
#include "arith/two_products.h"
#include "jobs/elementwise.h"

namespace sb {

enum ComplexForm : int {
  kEachPart,   // the real operation, on the real parts and on the imaginary ones
  kWhole,      // multiply, fma or divide, where the parts mix
  kConjugate,  // this and the next two are conversions, of conj(x)
  kTurned,     // i x
  kSwapped,    // i conj(x)
};

// What stands for an operand's imaginary part.
enum Imaginary : int { kStored, kSameAsReal, kPlusZero, kMinusZero };

struct ComplexElementwise : Elementwise {
  i64 form, forced, imaginary[3];
  i64 second_slot[3];  // the input that carries the imaginary part of an immediate

  // An integer has no -0, so a zero that stands in is a float.
  SB_INLINE int imaginary_type(int k) const {
    return imaginary[k] >= kPlusZero ? int(type) : int(operand_type[k]);
  }

  template <int Fixed = kAny>
  SB_INLINE Complex<u64> load_parts(const Buffers& b, int k, i64 offset) const {
    const int own = type_or<Fixed>(operand_type[k]);
    const char* from = b.in[k] + offset;
    const u64 re = is_immediate(k) ? reinterpret_cast<u64>(b.in[k]) : load_bits(own, from);
    if (imaginary[k] == kSameAsReal) return {re, re};
    if (imaginary[k] != kStored)
      return {re, FloatFormat(type_or<Fixed>(type)).sign(imaginary[k] == kMinusZero)};
    if (!is_immediate(k)) return {re, load_bits(own, from + size_of(own))};
    return {re, reinterpret_cast<u64>(second_slot[k] == 3 ? b.in[3] : b.in[4])};
  }
};

SB_INLINE Dyadic operator-(Dyadic x) { return x.negative = !x.negative, x; }

template <class Number>
SB_INLINE Complex<Number> moved(int form, const Complex<Number>& x) {
  if (form == kConjugate) return {x.re, -x.im};
  return {form == kTurned ? -x.im : x.im, x.re};
}

// The sums that make x y + z. Those of x conj(y) and |y|^2 make a quotient.
template <class Number>
SB_INLINE Complex<TwoProducts<Number>> product_terms(const Complex<Number>& x,
                                                     const Complex<Number>& y,
                                                     const Complex<Number>& z) {
  return {{x.re, y.re, -x.im, y.im, z.re}, {x.re, y.im, x.im, y.re, z.im}};
}

template <class Real>
struct Attempt {
  Complex<Real> value;  // for float32, it has yet to be converted
  decltype(Real{} == Real{}) settled;
};

enum Effort : int { kQuickly, kCarefully };

template <int Op, bool Narrow, int Effort, class Real>
SB_INLINE Rounded<Real> sum_for(const TwoProducts<Real>& x) {
  if constexpr (!Narrow) {
    return Effort == kQuickly ? quick_sum<Op == kFma>(x) : careful_sum<Op == kFma>(x);
  } else if constexpr (Op == kDivide) {
    const Real sum = nearest_narrow_sum(x);
    return {sum, sum - sum == 0};
  } else if constexpr (Op == kMultiply && Effort == kQuickly) {
    return quick_narrow_sum(x);
  } else {
    return {odd_narrow_sum<Op == kFma>(x), Real{} == Real{}};
  }
}

// `Narrow` needs float32 operands and a float32 result; otherwise the result is float64.
template <int Op, bool Narrow, int Effort, class Real>
SB_INLINE Attempt<Real> attempt(const Complex<Real>& x, const Complex<Real>& y,
                                const Complex<Real>& z) {
  using Settled = decltype(Real{} == Real{});
  const auto terms = product_terms(x, Op == kDivide ? moved(kConjugate, y) : y, z);
  const auto re = sum_for<Op, Narrow, Effort>(terms.re), im = sum_for<Op, Narrow, Effort>(terms.im);
  if constexpr (Op != kDivide) return {{re.value, im.value}, Settled(re.settled & im.settled)};
  // A settled sum is normal or exact, so a wider range of exponents would not change it.
  const auto size = sum_for<Op, Narrow, Effort>(TwoProducts<Real>{y.re, y.re, y.im, y.im, {}});
  return {{re.value / size.value, im.value / size.value},
          Settled(re.settled & im.settled & size.settled & (size.value != 0))};
}

// C99's annex G, for a zero divisor or a part that is not finite.
SB_INLINE Complex<double> special_quotient(Complex<double> x, Complex<double> y) {
  const double infinity = real_of(kExponentBits), nan = real_of(-1);
  const auto with_sign = [](double size, double of) { return bits_of(of) < 0 ? -size : size; };
  const auto is_infinite = [&](const Complex<double>& v) {
    return magnitude(v.re) == infinity || magnitude(v.im) == infinity;
  };
  const auto direction = [&](const Complex<double>& v) {
    return Complex<double>{with_sign(magnitude(v.re) == infinity, v.re),
                           with_sign(magnitude(v.im) == infinity, v.im)};
  };
  if (y.re == 0 && y.im == 0) {
    return {with_sign(infinity, y.re) * x.re, with_sign(infinity, y.re) * x.im};
  }
  const bool grows = is_infinite(x) && is_finite(y.re) && is_finite(y.im);
  if (!grows && !(is_infinite(y) && is_finite(x.re) && is_finite(x.im))) return {nan, nan};
  grows ? x = direction(x) : y = direction(y);
  const double re = x.re * y.re + x.im * y.im, im = x.im * y.re - x.re * y.im;
  if (grows) return {infinity * re, infinity * im};
  return {with_sign(0, re), with_sign(0, im)};
}

// One element's operands, with the type of each part.
struct ComplexOperands {
  Complex<int> types[3];
  Complex<u64> bits[3];

  SB_INLINE Complex<Dyadic> exact(int k) const {
    return {decode(types[k].re, bits[k].re), decode(types[k].im, bits[k].im)};
  }
  SB_INLINE Complex<double> nearest(int k) const {
    return {to_nearest_double(types[k].re, bits[k].re), to_nearest_double(types[k].im, bits[k].im)};
  }
  SB_INLINE Complex<double> exact_or_nan(int k) const {
    return {to_double(types[k].re, bits[k].re), to_double(types[k].im, bits[k].im)};
  }
};

SB_INLINE Complex<u64> round_parts(int type, const Complex<double>& x) {
  return {round_double(type, x.re), round_double(type, x.im)};
}

SB_COLD Dyadic unbounded_sum(const TwoProducts<Dyadic>& x) {
  return ExactProducts(x).round_unbounded();
}

SB_COLD u64 exact_sum(int type, const TwoProducts<Dyadic>& x) {
  return ExactProducts(x).round(type);
}

SB_COLD Complex<u64> apply_whole_exactly(int type, int operation, const ComplexOperands operands) {
  const Dyadic nothing = {0, 0, true, false};
  const Complex<Dyadic> x = operands.exact(0), y = operands.exact(1), none = {nothing, nothing};
  if (operation != kDivide) {
    const auto terms = product_terms(x, y, operation == kFma ? operands.exact(2) : none);
    return {exact_sum(type, terms.re), exact_sum(type, terms.im)};
  }
  const bool is_special = x.re.special || x.im.special || y.re.special || y.im.special;
  if (is_special || (y.re.is_zero() && y.im.is_zero())) {
    return round_parts(type, special_quotient(operands.nearest(0), operands.nearest(1)));
  }
  const Dyadic size = unbounded_sum({y.re, y.re, y.im, y.im, nothing});
  const auto over_size = [&](const TwoProducts<Dyadic>& terms) {
    const Dyadic sum = unbounded_sum(terms);
    if (sum.is_zero()) return sum.negative ? -0.0 : 0.0;
    Leading value(sum);
    value.divide(size);
    return real_of(i64(value.round(kFloat64, sum.negative)));
  };
  const auto terms = product_terms(x, moved(kConjugate, y), none);
  return round_parts(type, {over_size(terms.re), over_size(terms.im)});
}

// A float32 product of wider operands. The exact route gives a zero its sign.
template <int Op>
SB_INLINE bool settle_narrowed(const Complex<double>& x, const Complex<double>& y,
                               const Complex<double>& z, Complex<u64>& result) {
  const auto terms = product_terms(x, y, z);
  const Settled re = settle(kFloat32, careful_estimate<Op == kFma>(terms.re));
  const Settled im = settle(kFloat32, careful_estimate<Op == kFma>(terms.im));
  result = {re.bits, im.bits};
  return re.settled && im.settled && u32(re.bits << 1) != 0 && u32(im.bits << 1) != 0;
}

// `Fixed` is the type of the result and of every operand, or kAny.
template <int Fixed, int Op>
SB_INLINE Complex<u64> apply_whole(int type, const ComplexOperands& operands, bool forced) {
  const auto x = operands.exact_or_nan(0), y = operands.exact_or_nan(1);
  const auto z = operands.exact_or_nan(2);
  if (Fixed == kFloat32 || type == kFloat64 || Op == kDivide) {
    Attempt<double> tried = attempt<Op, Fixed == kFloat32, kQuickly>(x, y, z);
    if (!tried.settled) tried = attempt<Op, Fixed == kFloat32, kCarefully>(x, y, z);
    if (tried.settled && !forced) return round_parts(type, tried.value);
  } else if (Complex<u64> result; settle_narrowed<Op>(x, y, z, result) && !forced) {
    return result;
  }
  return apply_whole_exactly(type, Op, operands);
}

template <class Body>
SB_INLINE void with_whole_operation(i64 operation, Body body) {
  if (operation == kMultiply) return body(Constant<kMultiply>{});
  operation == kFma ? body(Constant<kFma>{}) : body(Constant<kDivide>{});
}

template <int Fixed>
SB_INLINE u64 apply_to_part(int type, int operation, const int (&types)[3], const u64 (&bits)[3]) {
  if constexpr (Fixed == kAny) return apply_mixed(type, operation, types, bits);
  if constexpr (Fixed == kFloat32) {
    const auto value = [&](int k) { return bit_cast<float>(u32(bits[k])); };
    return apply_in(Fixed, operation, value(0), value(1), value(2));
  }
  const auto value = [&](int k) { return real_of(i64(bits[k])); };
  return apply_in(kFloat64, operation, value(0), value(1), value(2));
}

template <int Fixed>
SB_INLINE ComplexOperands load_operands(const Buffers& b, const ComplexElementwise& p,
                                        const Offsets& at) {
  ComplexOperands x;
  SB_UNROLL
  for (int k = 0; k < 3; ++k) {
    x.types[k] = {type_or<Fixed>(p.operand_type[k]), type_or<Fixed>(p.imaginary_type(k))};
    x.bits[k] = p.load_parts<Fixed>(b, k, k == 0 ? at.x : k == 1 ? at.y : at.z);
  }
  return x;
}

template <int Fixed>
SB_INLINE Complex<u64> apply_complex(const ComplexElementwise& p, const ComplexOperands& x) {
  const int type = type_or<Fixed>(p.type), operation = int(p.operation);
  if (p.form == kEachPart) {
    return {apply_to_part<Fixed>(type, operation, {x.types[0].re, x.types[1].re, x.types[2].re},
                                 {x.bits[0].re, x.bits[1].re, x.bits[2].re}),
            apply_to_part<Fixed>(type, operation, {x.types[0].im, x.types[1].im, x.types[2].im},
                                 {x.bits[0].im, x.bits[1].im, x.bits[2].im})};
  }
  if (p.form != kWhole) return round_parts(type, moved(int(p.form), x.nearest(0)));
  Complex<u64> result;
  with_whole_operation(operation, [&](auto known) {
    result = apply_whole<Fixed, decltype(known)::value>(type, x, p.forced);
  });
  return result;
}

SB_INLINE void store_parts(int type, char* to, const Complex<u64>& x) {
  store_bits(type, to, x.re), store_bits(type, to + size_of(type), x.im);
}

}  // namespace sb
