// The table of complex arithmetic, and of absolute values.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/absolute.h"
#include "cpu/complex.h"

using namespace sb;

}  // namespace

const CpuKernel SB_LEVEL::kComplex[] = {
    kernel<complex_staged<float>>("complex64"),
    kernel<complex_staged<double>>("complex128"),
    kernel<complex_mixed>("complex_mixed"),
    kernel<absolute>("absolute"),
    {},
};
