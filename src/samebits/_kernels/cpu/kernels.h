// What the extension module sees of the kernels, which are compiled once for each SIMD level.
#pragma once

#include <cstddef>

struct CpuKernel {
  const char* name;  // null ends the table
  void (*run)(const void* buffers, const void* parameters, long long task);
  std::size_t parameter_bytes;
};

extern const CpuKernel kPortableKernels[], kAvx2Kernels[], kAvx512Kernels[];
