// The table of elementary functions.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

}  // namespace

const CpuKernel SB_LEVEL::kFunctions[] = {
    {},
};
