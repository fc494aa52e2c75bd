// The table of elementary functions.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/functions.h"

}  // namespace

const CpuKernel SB_LEVEL::kFunctions[] = {
    sb::kernel<sb::evaluate_task>("evaluate"),
    sb::kernel<sb::integer_power_task>("integer_power"),
    {},
};
