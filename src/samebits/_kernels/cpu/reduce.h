// The fast pass of dense reductions. Vector lanes lie either along one output's terms or across
// neighbouring outputs, whichever is closer together in memory.
#pragma once

#include "cpu/exact.h"
#include "cpu/specials.h"

namespace sb {

constexpr int kStep = 8;      // terms that a lane adds at once
constexpr int kBlock = 2048;  // terms staged at once along a run
constexpr int kTile = 512;    // outputs held at once across a run

// Up to kTile outputs in a row along the first kept axis.
struct Tile {
  i64 first;
  int width;

  SB_INLINE static i64 count(const Reduction& p, i64 outputs) {
    return ceil_div(p.axes[0].extent, kTile) * (outputs / p.axes[0].extent);
  }
  SB_INLINE Tile(const Reduction& p, i64 index) {
    const i64 extent = p.axes[0].extent, per_line = ceil_div(extent, kTile);
    const Range range = Range{0, extent}.piece(index % per_line, kTile);
    first = index / per_line * extent + range.begin, width = int(range.size());
  }
};

template <class Real, int T, int G>
SB_INLINE void add_contiguous(Tally<Reals, T>& total, const char* x, const char* y, int vectors) {
  Tally<Reals, T> tally = total;
  int v = 0;
  for (; v + kStep <= vectors; v += kStep) {
    prefetch_ahead<kStep * kLanes * sizeof(Real)>(x + v * kLanes * sizeof(Real));
    if (T == kProducts)
      prefetch_ahead<kStep * kLanes * sizeof(Real)>(y + v * kLanes * sizeof(Real));
    Reals xs[kStep], ys[kStep];
    SB_UNROLL
    for (int i = 0; i < kStep; ++i) {
      xs[i] = load_reals<Real>(x, v + i);
      ys[i] = T == kProducts ? load_reals<Real>(y, v + i) : Reals{};
    }
    tally.template add<sizeof(Real) == 8, G, kStep>(xs, ys);
  }
  for (; v < vectors; ++v) {
    const Reals xs = load_reals<Real>(x, v), ys = T == kProducts ? load_reals<Real>(y, v) : Reals{};
    tally.template add<sizeof(Real) == 8, G, 1>(&xs, &ys);
  }
  tally.renormalize();
  total = tally;
}

template <int T>
SB_COLD void store_one_by_one(const Buffers& b, const Reduction& p, const Offsets& at,
                              const Offsets& stride, Reals hi, Reals lo, Reals slack, u32 lanes,
                              ExactQueue& queue) {
  const int type = int(p.formula.type);
  for (; lanes != 0; lanes &= lanes - 1) {
    const int i = __builtin_ctz(lanes);
    if (p.formula.finish == kEstimate) {
      const Offsets own = advanced(at, stride, i);
      if (p.skips_fast_pass || !store_unrounded(b, own, {hi[i], lo[i], slack[i]})) queue.push(own);
      continue;
    }
    const Settled one = settle_result<T>(type, {hi[i], lo[i], slack[i]});
    if (one.settled && !p.skips_fast_pass) {
      store_bits(type, b.out + at.out + i * stride.out, one.bits);
    } else {
      queue.push(advanced(at, stride, i));
    }
  }
}

// Stores the special results, and `values` beside them. Returns the lanes that are special.
SB_COLD u32 store_specials(const Buffers& b, const Reduction& p, const Offsets& at,
                           const Offsets& stride, Reals values, Reals specials, int count) {
  const int type = int(p.formula.type);
  const Mask special = is_special(specials);
  values = special ? special_result(p.formula, specials) : values;
  store_lanes(type, b.out + at.out, stride.out, values, count);
  for (int i = 0; type == kFloat16 && i < count; ++i) {  // which encode would make an infinity
    if (values[i] != values[i])
      store_bits(type, b.out + at.out + i * stride.out, FloatFormat(type).nan());
  }
  return lanes_of(special);
}

// Finishes `count` outputs, `stride` apart, and queues those that stay unsettled.
template <int T>
SB_INLINE void store_estimates(const Buffers& b, const Reduction& p, const Offsets& at,
                               const Offsets& stride, Tally<Reals, T> tally, int count,
                               ExactQueue& queue) {
  const int type = int(p.formula.type);
  const Estimate<Reals> terms = tally.sum[0];
  Reals addend{};
  if ((T == kProducts || T == kValues) && p.addend_type != kAny) {
    addend = load_lanes(int(p.addend_type), b.in[kAddend] + at.z, stride.z, count);
    tally.sum[0].add(addend);
  }
  const Estimate<Reals> result = tally.conclude(p.formula);
  u32 left = kAllLanes >> (kLanes - count);
  if (T != kLargest && p.rounds_fast_pass()) {
    const Rounded<Reals> quick = settle_quickly(type, result);
    if ((left & ~lanes_of(quick.settled)) == 0)
      return store_lanes(type, b.out + at.out, stride.out, quick.value, count);
    const Reals specials = specials_of(terms, addend);
    if (lanes_of(specials != 0) != 0 && stages_truly(p.addend_type)) {
      left &= ~(store_specials(b, p, at, stride, quick.value, specials, count) |
                lanes_of(quick.settled));
    }
  }
  store_one_by_one<T>(b, p, at, stride, result.hi, result.lo, result.slack, left, queue);
}

// Calls visit(x, y, vectors) on the staged terms of one output, while it returns true.
template <class Real, int T, class Visit>
SB_INLINE void for_each_block(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                              Visit visit) {
  const Offsets stride = p.run.stride;
  Stage<Real, kBlock> x_stage, y_stage;
  bool goes_on = true;
  for_each_run(p, at, range, [&](Offsets run, i64 left) {
    while (left > 0 && goes_on) {
      // Whole vectors first, so that only the last few elements need a copy.
      const int count = int(left < kLanes ? left : lesser<i64>(left - left % kLanes, kBlock));
      const char* x = x_stage(p.x_type, b.in[kX] + run.x, stride.x, count);
      const char* y = T == kProducts ? y_stage(p.y_type, b.in[kY] + run.y, stride.y, count) : x;
      goes_on = visit(x, y, (count + kLanes - 1) / kLanes);
      run = advanced(run, stride, count), left -= count;
    }
  });
}

template <class Real, int T>
SB_COLD double specials_along(const Buffers& b, const Reduction& p, const Offsets& at,
                              Range range) {
  Reals sum{};
  for_each_block<Real, T>(b, p, at, range, [&](const char* x, const char* y, int vectors) {
    for (int v = 0; v < vectors; ++v)
      sum += special_term<T>(load_reals<Real>(x, v), load_reals<Real>(y, v));
    return lanes_of(sum != sum) == 0;
  });
  return sum_of_lanes(sum);
}

// A task is one split of p.share outputs.
template <class Real, int T, int G>
void tally_along(const Buffers& b, const Reduction& p, i64 task) {
  const i64 groups = ceil_div(p.outputs, p.share), split = task / groups;
  const Range outputs = Range{0, p.outputs}.piece(task % groups, p.share);
  ExactQueue queue(b, p);
  for (i64 output = outputs.begin; output < outputs.end; ++output) {
    const Offsets at = p.locate_output(output);
    Tally<Reals, T> lanes{};
    for_each_block<Real, T>(b, p, at, p.split(split),
                            [&](const char* x, const char* y, int vectors) {
                              return add_contiguous<Real, T, G>(lanes, x, y, vectors), true;
                            });
    Tally<double, T> tally = merge_lanes(lanes);
    if (!is_finite(tally.sum[0].hi) && may_have_specials(p))
      decide(tally.sum[0], specials_along<Real, T>(b, p, at, p.split(split)));
    if (p.splits > 1) {
      partial<T>(b, p, output, split) = tally;
    } else if (!store_if_decided(b, p, at, tally.sum[0]) && !store_estimate(b, p, at, tally)) {
      queue.push(at);
    }
  }
}

template <class Real, int T>
struct AcrossTile {
  Tally<Reals, T> tallies[kTile / kLanes];
  Stage<Real, kTile> x_stage[kStep], y_stage[T == kProducts ? kStep : 1];

  // Adds N terms to each of `width` outputs.
  template <int G, int N>
  SB_INLINE void add(const Buffers& b, const Reduction& p, Offsets at, int width) {
    const Offsets& across = p.axes[0].stride;
    const char *x[N], *y[N];
    SB_NO_UNROLL
    for (int i = 0; i < N; ++i, at = advanced(at, p.run.stride, 1)) {
      x[i] = y[i] = x_stage[i](p.x_type, b.in[kX] + at.x, across.x, width);
      if constexpr (T == kProducts) y[i] = y_stage[i](p.y_type, b.in[kY] + at.y, across.y, width);
    }
    for (int v = 0; v * kLanes < width; ++v) {
      Reals xs[N], ys[N];
      SB_UNROLL
      for (int i = 0; i < N; ++i)
        xs[i] = load_reals<Real>(x[i], v), ys[i] = load_reals<Real>(y[i], v);
      Tally<Reals, T> tally = tallies[v];
      tally.template add<sizeof(Real) == 8, G, N>(xs, ys);
      if (G == kCompensated && N > 1) tally.renormalize();
      tallies[v] = tally;
    }
  }
};

// Goes over a tile again if some sum is not finite, and decides those with special terms.
template <class Real, int T>
SB_COLD void decide_across(const Buffers& b, const Reduction& p, const Offsets& at, Range range,
                           Tally<Reals, T>* tallies, int width) {
  const int vectors = (width + kLanes - 1) / kLanes;
  Mask any{};
  for (int v = 0; v < vectors; ++v) any |= is_special(tallies[v].sum[0].hi);
  if (lanes_of(any) == 0) return;
  const Offsets& across = p.axes[0].stride;
  Stage<Real, kTile> x_stage, y_stage;
  Reals sums[kTile / kLanes];
  for (int v = 0; v < vectors; ++v) sums[v] = Reals{};
  for_each_run(p, at, range, [&](Offsets run, i64 count) {
    for (; count > 0; --count, run = advanced(run, p.run.stride, 1)) {
      const char* x = x_stage(p.x_type, b.in[kX] + run.x, across.x, width);
      const char* y = T == kProducts ? y_stage(p.y_type, b.in[kY] + run.y, across.y, width) : x;
      for (int v = 0; v < vectors; ++v) {
        __builtin_prefetch(b.in[kX] + run.x + 4 * p.run.stride.x + v * kLanes * across.x);
        sums[v] += special_term<T>(load_reals<Real>(x, v), load_reals<Real>(y, v));
      }
    }
  });
  for (int v = 0; v < vectors; ++v) decide(tallies[v].sum[0], sums[v]);
}

template <int T>
SB_COLD void store_tile(const Buffers& b, const Reduction& p, const Offsets& at,
                        const Tally<Reals, T>* tallies, int width, ExactQueue& queue) {
  const Offsets& across = p.axes[0].stride;
  for (int i = 0; i < width; i += kLanes) {
    store_estimates(b, p, advanced(at, across, i), across, tallies[i / kLanes],
                    lesser(width - i, kLanes), queue);
  }
}

// A task is one split of one tile.
template <class Real, int T, int G>
void tally_across(const Buffers& b, const Reduction& p, i64 task) {
  const i64 tiles = Tile::count(p, p.outputs), split = task / tiles;
  const Tile tile(p, task % tiles);
  const Offsets at = p.locate_output(tile.first);
  AcrossTile<Real, T> state;
  for (int v = 0; v * kLanes < tile.width; ++v) state.tallies[v] = {};
  for_each_run(p, at, p.split(split), [&](const Offsets& run, i64 count) {
    i64 i = 0;
    for (; i + kStep <= count; i += kStep) {
      state.template add<G, kStep>(b, p, advanced(run, p.run.stride, i), tile.width);
    }
    for (; i < count; ++i)
      state.template add<G, 1>(b, p, advanced(run, p.run.stride, i), tile.width);
  });
  if (may_have_specials(p))
    decide_across<Real, T>(b, p, at, p.split(split), state.tallies, tile.width);
  if (p.splits == 1) {
    ExactQueue queue(b, p);
    return store_tile(b, p, at, state.tallies, tile.width, queue);
  }
  for (int i = 0; i < tile.width; ++i) {
    partial<T>(b, p, tile.first + i, split) = lane_of(state.tallies[i / kLanes], i % kLanes);
  }
}

template <int G>
void tally(const Buffers& b, const Reduction& p, i64 task) {
  with_terms(p.terms, [&](auto terms) {
    constexpr int T = decltype(terms)::value;
    const auto run = [&](auto real) {
      using Real = decltype(real);
      constexpr bool kCanBeRough = sizeof(Real) == 4 && T != kMoments;
      constexpr int kGrade = T == kLargest                 ? kCareful
                             : G == kRough && !kCanBeRough ? kCompensated
                                                           : G;
      (p.along ? tally_along<Real, T, kGrade> : tally_across<Real, T, kGrade>)(b, p, task);
    };
    is_narrow(p) ? run(float{}) : run(double{});
  });
}

SB_INLINE void merge_splits(const Buffers& b, const Reduction& p, i64 output) {
  with_terms(p.terms, [&](auto terms) {
    constexpr int T = decltype(terms)::value;
    Tally<double, T> total{};
    for (i64 split = 0; split < p.splits; ++split)
      merge_deciding(total, partial<T>(b, p, output, split));
    const Offsets at = p.locate_output(output);
    b.scratch<u8>(p.unsettled_at)[output] =
        !store_if_decided(b, p, at, total.sum[0]) && !store_estimate(b, p, at, total);
  });
}

}  // namespace sb
