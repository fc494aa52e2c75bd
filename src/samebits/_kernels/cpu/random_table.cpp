// The table of random draws.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/distinct.h"
#include "cpu/fill.h"
#include "cpu/sample.h"
#include "cpu/shuffle.h"

using namespace sb;

}  // namespace

const CpuKernel SB_LEVEL::kRandom[] = {
    kernel<fill<Uniform<float>>>("uniform32"),
    kernel<fill<Uniform<double>>>("uniform64"),
    kernel<fill<Normal<float>>>("normal32"),
    kernel<fill<Normal<double>>>("normal64"),
    kernel<fill<Integers>>("integers"),
    kernel<fill<Bernoulli>>("bernoulli"),
    kernel<shuffle>("shuffle"),
    kernel<weigh_tiles>("weigh_tiles"),
    kernel<start_tiles>("start_tiles"),
    kernel<write_prefixes>("write_prefixes"),
    kernel<write_guides>("write_guides"),
    kernel<draw_indices>("draw_indices"),
    kernel<draw_distinct>("draw_distinct"),
    {},
};
