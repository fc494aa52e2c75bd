// Brings elements of any type and stride into contiguous floats or doubles, so that the vector
// loops are compiled for those two alone, and takes results back out.
#pragma once

#include "cpu/simd.h"

#include "arith/tally.h"

namespace sb {

template <class T>
constexpr int kTypeOf = sizeof(T) == 4 ? kFloat32 : kFloat64;

// Needs a type that T holds exactly, or T = double, where to_double marks what it cannot hold.
template <class T>
SB_COLD void convert(T* to, int type, const char* from, i64 stride, int count) {
  with_float_type(type, [&](auto fixed) {
    const int known = type_or<decltype(fixed)::value>(type);
    if (stride == 0) {
      const T value = T(load_double(known, from));
      for (int i = 0; i < count; ++i) to[i] = value;
    } else if (stride == size_of(known)) {
      for (int i = 0; i < count; ++i) to[i] = T(load_double(known, from + i * size_of(known)));
    } else {
      // The processor's own prefetching stops at the end of a page.
      const i64 ahead = stride >= 512 ? 24 * stride : 0;
      for (int i = 0; i < count; ++i) {
        if (ahead != 0) __builtin_prefetch(from + i * stride + ahead);
        to[i] = T(load_double(known, from + i * stride));
      }
    }
  });
}

template <class T, int Capacity>
struct Stage {
  alignas(64) T buffer[Capacity];

  // `count` contiguous elements, then zeros up to a multiple of Pad: the input itself if it is so.
  template <int Pad = kLanes>
  SB_INLINE const char* operator()(i64 type, const char* from, i64 stride, int count) {
    if (type == kTypeOf<T> && stride == sizeof(T) && count % Pad == 0) return from;
    convert(buffer, int(type), from, stride, count);
    for (; count % Pad != 0; ++count) buffer[count] = 0;
    return reinterpret_cast<const char*>(buffer);
  }
};

SB_COLD Reals gather_lanes(int type, const char* from, i64 stride, int count) {
  Stage<double, kLanes> stage;
  return load_reals<double>(stage(type, from, stride, count), 0);
}

SB_INLINE Reals load_lanes(int type, const char* from, i64 stride, int count) {
  if (count == kLanes && stride == size_of(type)) {
    if (type == kFloat64) return load_reals<double>(from, 0);
    if (type == kFloat32) return load_reals<float>(from, 0);
  }
  return gather_lanes(type, from, stride, count);
}

// Stores values that are already on the type's grid.
SB_COLD void store_rounded(int type, char* to, i64 stride, const double* values, int step,
                           int count) {
  with_float_type(type, [&](auto fixed) {
    const int known = type_or<decltype(fixed)::value>(type);
    for (int i = 0; i < count; ++i)
      store_bits(known, to + i * stride, encode(known, values[i * step]));
  });
}

SB_INLINE void store_lanes(int type, char* to, i64 stride, Reals values, int count) {
  if (count == kLanes && stride == size_of(type)) {
    if (type == kFloat64) return write(to, values);
    if (type == kFloat32) return write(to, __builtin_convertvector(values, Floats));
  }
  if (count == kLanes && type == kFloat32) {
    for (int i = 0; i < kLanes; ++i) write(to + i * stride, float(values[i]));
    return;
  }
  double lanes[kLanes];
  write(reinterpret_cast<char*>(lanes), values);
  store_rounded(type, to, stride, lanes, 1, count);
}

// settle_interval on every lane. Stores nothing unless all are settled.
template <int Type>
SB_INLINE bool store_intervals(char* to, i64 stride, const Interval<Reals>& x) {
  const auto nearest = [](Reals end) {
    return Type == kFloat32 ? widen(__builtin_convertvector(end, Floats))
                            : NarrowGrid(Type).nearest(end);
  };
  const Reals lower = nearest(x.middle - x.radius), upper = nearest(x.middle + x.radius);
  if (lanes_of((lower == upper) & (bits_of(lower) == bits_of(upper))) != kAllLanes) return false;
  SB_UNROLL
  for (int i = 0; Type != kFloat32 && i < kLanes; ++i)
    store_bits(Type, to + i * stride, encode(Type, upper[i]));
  if (Type == kFloat32) store_lanes(Type, to, stride, x.middle + x.radius, kLanes);
  return true;
}

SB_INLINE Estimate<double> lane_of(const Estimate<Reals>& x, int lane) {
  return {x.hi[lane], x.lo[lane], x.slack[lane]};
}

SB_INLINE void set_lane(Estimate<Reals>& x, int lane, const Estimate<double>& value) {
  x.hi[lane] = value.hi, x.lo[lane] = value.lo, x.slack[lane] = value.slack;
}

template <int T>
SB_INLINE Tally<double, T> lane_of(const Tally<Reals, T>& x, int lane) {
  Tally<double, T> one;
  for (int i = 0; i < sums_of(T); ++i) one.sum[i] = lane_of(x.sum[i], lane);
  return one;
}

template <int T>
SB_INLINE Tally<double, T> merge_lanes(const Tally<Reals, T>& x) {
  Tally<double, T> parts[kLanes];
  SB_UNROLL
  for (int i = 0; i < kLanes; ++i) parts[i] = lane_of(x, i);
  SB_UNROLL
  for (int half = kLanes / 2; half > 0; half /= 2) {
    SB_UNROLL
    for (int i = 0; i < half; ++i) parts[i].merge(parts[i + half]);
  }
  return parts[0];
}

}  // namespace sb
