// The table of random draws.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

}  // namespace

const CpuKernel SB_LEVEL::kRandom[] = {
    {},
};
