// Gamma variates by Marsaglia and Tsang ("A simple method for generating gamma variables", 2000),
// and the distributions made of them. These formulas are frozen; docs/random.md states them.
//
// A distribution that rejects is built from one element's parameters. An element has kParts parts,
// and each try of a part reads Try::kBlocks Philox blocks. `draw` gets them from next(part, try).
#pragma once

#include "arith/random/distributions.h"
#include "arith/random/short_functions.h"

namespace sb {

// What a try makes of its words, whatever the parameters.
struct GammaTry {
  static constexpr int kBlocks = 2;
  double exponential, normal, uniform, log_spare;

  SB_INLINE static GammaTry of(const u64* word) {
    const double e = -short_log(open_uniform(word[0]));
    const double angle = (open_uniform(word[1]) - 0.5) * kNearestPi;
    return {e, root(2 * e) * short_sin(angle), open_uniform(word[2]),
            short_log(open_uniform(word[3]))};
  }
};

// The variate g exp(kTiltUnit t). In that unit t is finite for every positive shape.
constexpr double kTiltUnit = 0x1p64;
struct Tilted {
  double g, t;
};

struct StandardGamma {
  double shape, d, c;

  SB_INLINE explicit StandardGamma(double shape)
      : shape(shape), d((shape < 1 ? shape + 1 : shape) - 1. / 3), c(1 / (3 * root(d))) {}

  // The log of the chance of acceptance is 3 d (log w - y + y^2 / 2 - y^3 / 3), which is at least
  // -3 d y^4 / (4 min(w, 1)). For a large d, where the first form cancels, that bound decides.
  SB_INLINE bool accepts(double w, double u) const {
    if (!(w > 0)) return false;
    const double y = w - 1, q = y * y;
    const double loss = 0.75 * (d * q * q);
    if (loss < 1 - u && loss < (1 - u) * w) return true;  // min(w, 1) would be a branch on chance
    return short_log(u) < d * (3 * (short_log(w) - y) + q * (1.5 - y));
  }

  template <class Next>
  SB_INLINE Tilted draw(int part, Next next) const {
    if (shape == 0) return {0, real_of(kSignBit | kExponentBits)};
    SB_NO_UNROLL
    for (int attempt = 0; attempt < kMostTries; ++attempt) {
      const GammaTry own = next(part, attempt);
      if (shape == 1) return {own.exponential, 0};
      const double w = 1 + c * own.normal;
      if (!accepts(w, own.uniform)) continue;
      return {d * (w * w * w), shape < 1 ? own.log_spare / (shape * kTiltUnit) : 0};
    }
    return {d, 0};
  }
};

SB_INLINE u64 rounded_inside(int type, double x, double greatest) {
  const double inside = lesser(greater(x, least_draw(type)), greatest);
  return type == kFloat32 ? bit_cast<u32>(float(inside)) : round_double(type, inside);
}

struct Gamma {
  using Try = GammaTry;
  static constexpr int kParts = 1;
  double scale;
  bool valid;
  StandardGamma standard;

  SB_INLINE Gamma(int, Parameter first, Parameter second, bool)
      : scale(second.real()),
        valid(is_size(first.real()) && is_size(scale)),
        standard(valid ? first.real() : 0) {}

  template <class Next>
  SB_INLINE u64 draw(int type, Next next) const {
    const Tilted x = standard.draw(0, next);
    if (x.g == 0 || scale == 0) return 0;
    // In two halves, so that a large scale can bring back what would underflow.
    const double half = x.t == 0 ? 1 : short_exp(x.t * (kTiltUnit / 2));
    return rounded_inside(type, (x.g * half) * (scale * half), greatest_draw(type));
  }
};

// Weights in proportion to some variates, given the greatest g and t among them. Their sum neither
// overflows nor vanishes, however large or small the shapes are.
struct Proportions {
  Tilted top;

  SB_INLINE void include(Tilted x) { top = {greater(top.g, x.g), greater(top.t, x.t)}; }
  SB_INLINE double weight(Tilted x) const {
    return x.g / top.g * (x.t == top.t ? 1 : short_exp((x.t - top.t) * kTiltUnit));
  }
};

struct Beta {
  using Try = GammaTry;
  static constexpr int kParts = 2;
  bool valid;
  StandardGamma a, b;

  SB_INLINE Beta(int, Parameter first, Parameter second, bool)
      : valid(is_size(first.real()) && is_size(second.real()) && first.real() > 0 &&
              second.real() > 0),
        a(valid ? first.real() : 1),
        b(valid ? second.real() : 1) {}

  template <class Next>
  SB_INLINE u64 draw(int type, Next next) const {
    const Tilted x = a.draw(0, next), y = b.draw(1, next);
    Proportions both = {x};
    both.include(y);
    const double own = both.weight(x);
    return rounded_inside(type, own / (own + both.weight(y)), below_one(type));
  }
};

// One component of a Dirichlet draw, before the division by their sum.
struct Component {
  using Try = GammaTry;
  static constexpr int kParts = 1;
  bool valid;
  StandardGamma standard;

  SB_INLINE Component(int, Parameter first, Parameter, bool)
      : valid(is_size(first.real())), standard(valid ? first.real() : 0) {}

  template <class Next>
  SB_INLINE Tilted draw(int, Next next) const {
    return standard.draw(0, next);
  }
};

}  // namespace sb
