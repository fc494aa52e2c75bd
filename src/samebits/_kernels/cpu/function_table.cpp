// The table of elementary functions, and of formulas of them.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/formula.h"

}  // namespace

#define SB_ENTRY(name, F) sb::kernel<sb::evaluate_task<sb::F>>("function_" #name),

const CpuKernel SB_LEVEL::kFunctions[] = {
    sb::kernel<sb::integer_power_task>("integer_power"),
    sb::kernel<sb::formula>("formula"),
    SB_EACH_FUNCTION(SB_ENTRY){},
};
