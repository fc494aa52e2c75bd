// Turns short stretches of contiguous floats into columns.
#pragma once

#include "cpu/stage.h"

namespace sb {

// to[c * to_step + r] = element c of the stretch at from + r * from_step. T must hold the type.
template <class T>
SB_COLD void transpose(T* to, i64 to_step, int type, const char* from, i64 from_step, int rows,
                       int columns) {
  using Four = float __attribute__((vector_size(16)));
  using Converted __attribute__((vector_size(4 * sizeof(T)))) = T;
  with_float_type(type, [&](auto fixed) {
    const int known = type_or<decltype(fixed)::value>(type);
    const int whole_rows = known == kFloat32 ? rows - rows % 4 : 0,
              whole_columns = columns - columns % 4;
    for (int r = 0; r < whole_rows; r += 4) {
      for (int c = 0; c < whole_columns; c += 4) {
        const auto row = [&](int i) { return read<Four>(from + (r + i) * from_step + 4 * c); };
        const auto low = [](Four x, Four y) { return Four{x[0], y[0], x[1], y[1]}; };
        const auto high = [](Four x, Four y) { return Four{x[2], y[2], x[3], y[3]}; };
        const Four pairs[4] = {low(row(0), row(2)), low(row(1), row(3)), high(row(0), row(2)),
                               high(row(1), row(3))};
        SB_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Four column = i % 2 ? high(pairs[i - 1], pairs[i]) : low(pairs[i], pairs[i + 1]);
          write(reinterpret_cast<char*>(to + (c + i) * to_step + r),
                __builtin_convertvector(column, Converted));
        }
      }
    }
    for (int c = whole_rows < rows ? 0 : whole_columns; c < columns; ++c) {
      for (int r = c < whole_columns ? whole_rows : 0; r < rows; ++r)
        to[c * to_step + r] = T(load_double(known, from + r * from_step + c * size_of(known)));
    }
  });
}

}  // namespace sb
