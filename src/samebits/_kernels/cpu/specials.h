// Sums with a term that is an infinity or NaN. Such terms alone decide the result, by IEEE
// addition in any order, so the finite ones need no exact route.
#pragma once

#include "cpu/stage.h"
#include "jobs/reduction.h"

namespace sb {

// Staging turns a 64-bit integer that float64 does not hold into NaN, which is no term's value.
SB_INLINE bool stages_truly(i64 type) {
  return type == kAny || is_float(int(type)) || size_of(int(type)) < 8;
}

SB_INLINE bool may_have_specials(const Reduction& p) {
  return p.terms != kLargest && stages_truly(p.x_type) && stages_truly(p.y_type);
}

SB_INLINE Mask is_special(Reals x) { return Mask(x - x != 0); }

// The term if a factor is special, and otherwise zero: a finite product never counts as infinite.
template <int T>
SB_INLINE Reals special_term(Reals x, Reals y) {
  if (T == kProducts) return (x - x) + (y - y) != 0 ? x * y : Reals{};
  return x - x != 0 ? (T == kValues || T == kMoments ? x : magnitude(x)) : Reals{};
}

// An estimate is *decided* if its slack is negative. Then hi is the sum of its special terms.
// No rounding test settles it, as hi is not finite.
template <class Real>
SB_INLINE void decide(Estimate<Real>& x, Real specials) {
  x.hi = specials - specials != 0 ? specials : x.hi;
  x.slack = specials - specials != 0 ? splat<Real>(-1) : x.slack;
}

template <class Real>
SB_INLINE Real specials_of(const Estimate<Real>& x) {
  return x.slack < 0 ? x.hi : Real{};
}

// The same with an addend, which counts only where the terms are decided or known to be finite.
SB_INLINE Reals specials_of(const Estimate<Reals>& x, Reals addend) {
  const auto is_known = (x.slack < 0) | (x.hi - x.hi == 0);
  return is_known ? specials_of(x) + special_term<kValues>(addend, addend) : Reals{};
}

template <int T>
SB_INLINE void merge_deciding(Tally<double, T>& total, const Tally<double, T>& part) {
  const double specials = specials_of(total.sum[0]) + specials_of(part.sum[0]);
  total.merge(part);
  decide(total.sum[0], specials);
}

// False, with nothing stored, unless the estimate is decided.
SB_INLINE bool store_if_decided(const Buffers& b, const Reduction& p, const Offsets& at,
                                const Estimate<double>& x) {
  return x.slack < 0 && !p.skips_fast_pass &&
         store_if_not_finite(b, p, at, special_result(p.formula, x.hi));
}

}  // namespace sb
