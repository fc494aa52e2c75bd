// Elementary functions. One vector loop tries a whole slab, and what it leaves is finished one by
// one.
#pragma once

#include "cpu/elementwise.h"
#include "jobs/integer_power.h"

namespace sb {

struct SlabbedEvaluation : Evaluation {
  Slabs slabs;
};

// A first stage is one long chain of dependent steps, so a group of vectors goes through it side by
// side. Only AVX-512 has the registers for four.
constexpr int kGroupVectors = kLanes == 8 ? 4 : 2, kGroupLanes = kGroupVectors * kLanes;

// The first stage for a vector, with the result in each lane as a T. It is NaN if unsettled.
// Only float64 results are doubles here, and only float32 ones floats.
template <class F, class T>
struct Attempt {
  template <class... Operands>
  SB_INLINE auto operator()(u32& settled, Operands... x) const {
    if constexpr (sizeof(T) == 8) {
      const Rounded<Reals> result = attempt<F>(kFloat64, x...);
      settled &= lanes_of(result.settled);
      return nan_unless(result.settled, result.value);
    } else {
      // The conversion is the rounding, and takes fewer instructions than NarrowGrid.
      const Reals rough = F::rough(x...);
      const Floats inner = __builtin_convertvector(rough * (1 - kRoughRadius<F>), Floats);
      const Floats outer = __builtin_convertvector(rough * (1 + kRoughRadius<F>), Floats);
      settled &= lanes_of(inner == outer);
      return inner == outer ? outer : float(not_a_number()) - Floats{};
    }
  }
};

// The same for any narrow type, with results as doubles on its grid.
template <class F>
struct NarrowAttempt {
  NarrowGrid grid;

  template <class... Operands>
  SB_INLINE Reals operator()(u32& settled, Operands... x) const {
    const Rounded<Reals> result = settle_rough(grid, F::rough(x...), kRoughRadius<F>);
    settled &= lanes_of(result.settled);
    return nan_unless(result.settled, result.value);
  }
};

// Whether every result is settled. Operands and results are contiguous Ts, in whole groups.
template <class F, class T, class Try>
SB_COLD bool attempt_groups(Try attempt_one, const char* x, const char* y, char* out, int groups) {
  u32 settled = kAllLanes;
  for (int i = 0; i < kGroupVectors * groups; i += kGroupVectors) {
    const auto of_vector = [&](int k) __attribute__((always_inline)) {
      if constexpr (kOperands<F> == 2) {
        return attempt_one(settled, load_reals<T>(x, k), load_reals<T>(y, k));
      } else {
        return attempt_one(settled, load_reals<T>(x, k));
      }
    };
    decltype(of_vector(0)) results[kGroupVectors];
    SB_UNROLL
    for (int k = 0; k < kGroupVectors; ++k) results[k] = of_vector(i + k);
    SB_UNROLL
    for (int k = 0; k < kGroupVectors; ++k) write(out + (i + k) * sizeof results[k], results[k]);
  }
  return settled == kAllLanes;
}

template <class T>
SB_COLD void fill_up(T (&to)[kGroupLanes], const char* from, int count) {
  for (int i = 0; i < kGroupLanes; ++i) to[i] = read<T>(from + (i < count ? i : 0) * sizeof(T));
}

// The same for any count. A last, partial group is filled up with its first element.
template <class F, class T, class Try>
SB_INLINE bool attempt_block(Try attempt_one, const char* x, const char* y, char* out, int count) {
  const bool settled = attempt_groups<F, T>(attempt_one, x, y, out, count / kGroupLanes);
  const int rest = count % kGroupLanes, done = (count - rest) * sizeof(T);
  if (rest == 0) return settled;
  T last[3][kGroupLanes];
  fill_up(last[0], x + done, rest), fill_up(last[1], y + done, rest);
  const auto bytes = [&](int k) { return reinterpret_cast<char*>(last[k]); };
  const bool also = attempt_groups<F, T>(attempt_one, bytes(0), bytes(1), bytes(2), 1);
  __builtin_memcpy(out + done, last[2], rest * sizeof(T));
  return settled && also;
}

// F of contiguous floats or doubles, in their own type. `out` must be neither operand.
template <class F, class T>
SB_COLD void evaluate_block(const char* x, const char* y, char* out, int count, bool forced) {
  if (!forced && attempt_block<F, T>(Attempt<F, T>{}, x, y, out, count)) return;
  constexpr int kType = kTypeOf<T>;
  for (int at = 0; at < count * int(sizeof(T)); at += sizeof(T)) {
    if (!forced && read<T>(out + at) == read<T>(out + at)) continue;
    // Whole arrays may lie outside the domain, so special results are spared the call.
    const Special special =
        with_operands(F{}, x, y, [&](auto... from) { return F::special(read<T>(from + at)...); });
    if (special.applies) {
      write(out + at, T(nan_unless(special.value == special.value, special.value)));
      continue;
    }
    store_bits(kType, out + at, with_operands(F{}, x, y, [&](auto... from) {
                 return evaluate_slowly<F>(kType, forced,
                                           operand_of(kType, load_bits(kType, from + at))...);
               }));
  }
}

using BlockFunction = void (*)(const char* x, const char* y, char* out, int count, bool forced);

// For operands and results that are all of the type T.
template <class T>
SB_COLD void evaluate_alike(const Buffers& b, const SlabbedEvaluation& p, i64 task, int operands,
                            BlockFunction evaluate_all) {
  StagedOperands<T, 2> x(b, p, p.slabs, operands);
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& at, Slab slab) {
    x.stage(at, slab);
    store_slab(sizeof(T), b.out + at.out, pitch_of_result(p), slab, true, [&](char* out) {
      evaluate_all(x.in[0], x.in[1], out, slab.count(), p.forced != 0);
    });
  });
}

// The first stage for any result type, from doubles to doubles on its grid.
template <class F>
SB_COLD bool attempt_doubles(int type, const char* x, const char* y, char* out, int count) {
  if (type == kFloat64) return attempt_block<F, double>(Attempt<F, double>{}, x, y, out, count);
  return attempt_block<F, double>(NarrowAttempt<F>{NarrowGrid(type)}, x, y, out, count);
}

SB_COLD void encode_block(int type, char* to, const double* values, int count) {
  with_float_type(type, [&](auto fixed) {
    constexpr int kType = decltype(fixed)::value;
    if constexpr (kType != kAny) {
      for (int i = 0; i < count; ++i) {
        store_bits(kType, to + i * size_of(kType), encode(kType, values[i]));
      }
    }
  });
}

// For any types. The later stages read the operands again, as a double may not hold an integer.
template <class Try, class Finish>
SB_COLD void evaluate_mixed(const Buffers& b, const SlabbedEvaluation& p, i64 task, int operands,
                            Try* attempt_all, Finish* finish) {
  const int type = int(p.type);
  StagedOperands<double, 2> x(b, p, p.slabs, operands);
  alignas(64) double results[kSlabElements];
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Offsets& at, Slab slab) {
    if (!p.forced) {
      x.stage(at, slab);
      const bool settled =
          attempt_all(type, x.in[0], x.in[1], reinterpret_cast<char*>(results), slab.count());
      store_slab(size_of(type), b.out + at.out, pitch_of_result(p), slab, true,
                 [&](char* out) { encode_block(type, out, results, slab.count()); });
      if (settled) return;
    }
    for (int i = 0; i < slab.count(); ++i) {
      if (!p.forced && results[i] == results[i]) continue;
      const Offsets row = start_of_line(p, at, slab, i / slab.columns);
      finish(b, p, type, advanced(row, p.axes[0].stride, i % slab.columns));
    }
  });
}

template <class F>
void evaluate_task(const Buffers& b, const SlabbedEvaluation& p, i64 task) {
  const bool alike = p.operand_type[0] == p.type && p.operand_type[kOperands<F> - 1] == p.type;
  if (alike && p.type == kFloat32)
    return evaluate_alike<float>(b, p, task, kOperands<F>, evaluate_block<F, float>);
  if (alike && p.type == kFloat64)
    return evaluate_alike<double>(b, p, task, kOperands<F>, evaluate_block<F, double>);
  evaluate_mixed(b, p, task, kOperands<F>, attempt_doubles<F>, finish_at<F>);
}

inline void integer_power_task(const Buffers& b, const SlabbedEvaluation& p, i64 task) {
  for_each_place(p, task, [&](const Offsets& at) { integer_power_at(b, p, at); });
}

}  // namespace sb
