// Makes a table's entry from a task function.
//
// Include this and the kernels inside an unnamed namespace, or the linker could pick an AVX copy of
// an inline function for every level. For the same reason they use nothing from the standard
// library.
#pragma once

#include "cpu/simd.h"

#include "jobs/layout.h"

namespace sb {

template <class P>
constexpr P parameters_of(void (*)(const Buffers&, const P&, i64));

template <auto Task>
constexpr CpuKernel kernel(const char* name) {
  using P = decltype(parameters_of(Task));
  return {name,
          [](const void* b, const void* p, i64 task) {
            Task(*static_cast<const Buffers*>(b), *static_cast<const P*>(p), task);
          },
          sizeof(P)};
}

}  // namespace sb
