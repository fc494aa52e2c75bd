// The table of kernels for special functions.
#include "cpu/kernels.h"

const CpuKernel SB_LEVEL::kSpecial[] = {{}};
