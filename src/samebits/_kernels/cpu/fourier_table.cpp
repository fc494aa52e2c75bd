// The table of the Fourier transform's kernels.
#include "cpu/kernels.h"

namespace {

#include "cpu/fourier_vectors.h"

#include "cpu/table.h"

#include "cpu/fourier.h"

}  // namespace

const CpuKernel SB_LEVEL::kFourier[] = {
    sb::kernel<sb::fft::pass_task<float, sb::FullFloats>>("fourier_pass_float32"),
    sb::kernel<sb::fft::pass_task<double, sb::Reals>>("fourier_pass_float64"),
    sb::kernel<sb::fft::pass_task<float, float>>("fourier_line_float32"),
    sb::kernel<sb::fft::pass_task<double, double>>("fourier_line_float64"),
    sb::kernel<sb::fft::sweep_task<float>>("fourier_sweep_float32"),
    sb::kernel<sb::fft::sweep_task<double>>("fourier_sweep_float64"),
    sb::kernel<sb::fft::tables_task<float>>("fourier_tables_float32"),
    sb::kernel<sb::fft::tables_task<double>>("fourier_tables_float64"),
    {},
};
