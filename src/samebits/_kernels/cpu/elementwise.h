// Elementwise loops, written for the compiler to vectorise.
#pragma once

#include "cpu/slabs.h"
#include "jobs/elementwise.h"

namespace sb {

struct SlabbedElementwise : Elementwise {
  Slabs slabs;
};

SB_INLINE Offsets start_of_line(const Broadcast& p, const Offsets& start, Slab slab, int line) {
  return advanced(advanced(start, p.axes[1].stride, line % slab.rows), p.axes[2].stride,
                  line / slab.rows);
}

// Calls visit(offsets) for each element of the task.
template <class P, class Visit>
SB_INLINE void for_each_place(const P& p, i64 task, Visit visit) {
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& start, Slab slab) {
    for (int line = 0; line < slab.rows * slab.planes; ++line) {
      Offsets at = start_of_line(p, start, slab, line);
      for (int c = 0; c < slab.columns; ++c, at = advanced(at, p.axes[0].stride, 1)) visit(at);
    }
  });
}

// The first `count` operands of a job, one slab at a time, as floats or doubles.
template <class T, int Most>
class StagedOperands {
 public:
  const char* in[3] = {};  // those past `count` repeat the first

  SB_INLINE StagedOperands(const Buffers& b, const Broadcast& p, const Slabs& slabs, int count)
      : b_(b), p_(p), count_(count) {
    for (int k = 0; k < count; ++k) {
      if (!p.is_immediate(k)) continue;
      char element[8];
      store_bits(int(p.operand_type[k]), element, p.load(b, k, 0));
      convert(room_[k], int(p.operand_type[k]), element, 0,
              int(slabs.columns * slabs.rows * slabs.planes));
      in[k] = reinterpret_cast<const char*>(room_[k]);
    }
  }

  SB_INLINE void stage(const Offsets& at, Slab slab) {
    for (int k = 0; k < 3; ++k) {
      if (k >= count_ || k >= Most) {
        in[k] = in[0];
      } else if (!p_.is_immediate(k)) {
        const auto own = [k](const Offsets& all) {
          return k == 0 ? all.x : k == 1 ? all.y : all.z;
        };
        in[k] = staged(room_[k], int(p_.operand_type[k]), b_.in[k] + own(at),
                       pitch_of(p_.axes, own), slab);
      }
    }
  }

 private:
  alignas(64) T room_[Most][kSlabElements];
  const Buffers& b_;
  const Broadcast& p_;
  const int count_;
};

SB_INLINE Pitch pitch_of_result(const Broadcast& p) {
  return pitch_of(p.axes, [](const Offsets& all) { return all.out; });
}

// `out` may be an operand, element for element.
template <int Type, int Op, class Real>
SB_COLD void apply_block(const char* a, const char* b, const char* c, char* out, int count) {
  int first = 0;
  if constexpr (!SB_HAS_FMA && Type == kFloat64 && Op == kFma) {
    // The emulation checks its range with a branch, which the compiler cannot vectorise.
    for (; first + kLanes <= count; first += kLanes) {
      const auto load = [&](const char* from) { return read<Reals>(from + 8 * first); };
      const Reals result = fused(load(a), load(b), load(c));
      const Reals nan = splat<Reals>(real_of(i64(FloatFormat(kFloat64).nan())));
      write(out + 8 * first, result != result ? nan : result);
    }
  }
  SB_INDEPENDENT
  for (int i = first; i < count; ++i) {
    const i64 at = i * sizeof(Real);
    store_bits(Type, out + i * size_of(Type),
               apply_in(Type, Op, read<Real>(a + at), read<Real>(b + at), read<Real>(c + at)));
  }
}

// Needs operands that the result's type holds exactly.
template <int Type, class Real>
void apply_staged(const Buffers& b, const SlabbedElementwise& p, i64 task) {
  StagedOperands<Real, 3> x(b, p, p.slabs, operands_of(int(p.operation)));
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& at, Slab slab) {
    x.stage(at, slab);
    store_slab(size_of(Type), b.out + at.out, pitch_of_result(p), slab, true, [&](char* out) {
      with_operation(p.operation, [&](auto operation) {
        apply_block<Type, decltype(operation)::value, Real>(x.in[0], x.in[1], x.in[2], out,
                                                            slab.count());
      });
    });
  });
}

inline void elementwise(const Buffers& b, const SlabbedElementwise& p, i64 task) {
  switch (p.type) {
    case kFloat64:
      return apply_staged<kFloat64, double>(b, p, task);
    case kFloat32:
      return apply_staged<kFloat32, float>(b, p, task);
    case kFloat16:
      return apply_staged<kFloat16, double>(b, p, task);
    default:
      return apply_staged<kBfloat16, double>(b, p, task);
  }
}

inline void elementwise_mixed(const Buffers& b, const SlabbedElementwise& p, i64 task) {
  for_each_place(p, task, [&](const Offsets& at) { apply_mixed_at(b, p, at); });
}

}  // namespace sb
