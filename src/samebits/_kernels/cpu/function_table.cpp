// The table of elementary functions.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/functions.h"
#include "each_function.h"  // written by CMakeLists.txt

}  // namespace

#define SB_ENTRY(name, F) sb::kernel<sb::evaluate_task<sb::F>>("function_" #name),

const CpuKernel SB_LEVEL::kFunctions[] = {
    sb::kernel<sb::integer_power_task>("integer_power"),
    SB_EACH_FUNCTION(SB_ENTRY){},
};
