// The gradients of gamma and Dirichlet draws. The inputs are the shapes, the draws and, for the
// second, the shapes' totals, all of the result's type. An item is an element.
#pragma once

#include "arith/random/slopes.h"
#include "jobs/layout.h"

namespace sb {

// _plans.work.draw describes each field.
struct Slopes {
  i64 type, has_totals, count, share, rank;
  Axis axes[kMaxAxes];

  SB_INLINE i64 items() const { return count; }
};

SB_INLINE void write_slope(const Buffers& b, const Slopes& p, i64 item) {
  const int type = int(p.type);
  const Offsets at = locate(p.axes, p.rank, item);
  const double a = load_double(type, b.in[0] + at.x), x = load_double(type, b.in[1] + at.y);
  const double slope =
      p.has_totals ? dirichlet_slope(a, x, load_double(type, b.in[2] + at.z)) : gamma_slope(a, x);
  store_bits(type, b.out + item * size_of(type), round_double(type, slope));
}

}  // namespace sb
