// The table of random draws.
#include "cpu/kernels.h"

namespace {

#include "cpu/table.h"

#include "cpu/distinct.h"
#include "cpu/fill.h"
#include "cpu/rejection.h"
#include "cpu/sample.h"
#include "cpu/shuffle.h"
#include "jobs/covariance.h"
#include "jobs/slopes.h"
#include "jobs/subset.h"

using namespace sb;

// A task is p.share items.
template <class P, void (*Step)(const Buffers&, const P&, i64)>
void each_item(const Buffers& b, const P& p, i64 task) {
  const Range items = Range{0, p.items()}.piece(task, p.share);
  for (i64 item = items.begin; item < items.end; ++item) Step(b, p, item);
}

void factorise(const Buffers& b, const Covariance& p, i64 task) {
  const Range items = Range{0, p.items()}.piece(task, p.share);
  for (i64 i = items.begin; i < items.end; ++i) Factoriser<Alone>(b, p, i, task, {}).run();
}

}  // namespace

const CpuKernel SB_LEVEL::kRandom[] = {
    kernel<fill<Uniform<float>>>("uniform32"),
    kernel<fill<Uniform<double>>>("uniform64"),
    kernel<fill<Normal<float>>>("normal32"),
    kernel<fill<Normal<double>>>("normal64"),
    kernel<fill<Exponential<float>>>("exponential32"),
    kernel<fill<Exponential<double>>>("exponential64"),
    kernel<fill<Integers>>("integers"),
    kernel<fill<Bernoulli>>("bernoulli"),
    kernel<fill_by_rejection<Gamma>>("gamma_draws"),
    kernel<fill_by_rejection<Beta>>("beta_draws"),
    kernel<fill_by_rejection<Component>>("dirichlet_draws"),
    kernel<fill_by_rejection<Poisson>>("poisson_draws"),
    kernel<fill_by_rejection<Binomial>>("binomial_draws"),
    kernel<each_item<Simplex, normalise_line>>("normalise_lines"),
    kernel<each_item<Slopes, write_slope>>("write_slopes"),
    kernel<each_item<Subset, list_partner>>("list_partners"),
    kernel<each_item<Subset, follow_partner>>("follow_partners"),
    kernel<factorise>("factorise"),
    kernel<shuffle>("shuffle"),
    kernel<weigh_tiles>("weigh_tiles"),
    kernel<start_tiles>("start_tiles"),
    kernel<write_prefixes>("write_prefixes"),
    kernel<write_guides>("write_guides"),
    kernel<draw_indices>("draw_indices"),
    kernel<draw_distinct>("draw_distinct"),
    {},
};
