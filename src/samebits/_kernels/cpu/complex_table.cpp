// The table of kernels for complex numbers.
#include "cpu/kernels.h"

const CpuKernel SB_LEVEL::kComplex[] = {{}};
