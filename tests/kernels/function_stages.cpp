// Shows each stage of the elementary functions, and their C++ entry points, to
// test_function_stages.py.
#include "cpu/simd.h"

#include "each_function.h"
#include "jobs/evaluation.h"

using namespace sb;

struct Stages {
  double rough, rough_bound, value, error, exponent, bound;
  u64 word[4];
  i64 wide_exponent, negative, first_stage_settles[2];  // for float32 and float64
};

// Needs operands that are not special.
template <class F>
void run_stages(int count, const double* x, const double* y, Stages* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = with_operands(F{}, x[i], y[i], [](auto... operands) -> Stages {
      const double rough = F::rough(operands...);
      const Fine<double> fine = finest<F>(0, operands...);
      const Wide wide = F::wide(wide_of(operands)...);
      return {rough,
              F::kRoughError,
              fine.pair.value,
              fine.pair.error,
              fine.exponent,
              fine.bound,
              {wide.word[0], wide.word[1], wide.word[2], wide.word[3]},
              wide.exponent,
              wide.negative,
              {settle_rough(NarrowGrid(kFloat32), rough, kRoughRadius<F>).settled,
               settle_fine<F::kScales>(fine).settled}};
    });
  }
}

#define SB_ENTRY(name, F)                                                                      \
  extern "C" void stages_of_##name(int count, const double* x, const double* y, Stages* out) { \
    run_stages<F>(count, x, y, out);                                                           \
  }
SB_EACH_FUNCTION(SB_ENTRY)

// Needs a whole number of vectors.
extern "C" void run_entry_points(int type, int count, const double* x, const double* y,
                                 double* scalar_log, double* vector_pow) {
  for (int i = 0; i < count; ++i) scalar_log[i] = evaluate<Log>(type, x[i]);
  const auto load = [](const double* from) {
    return read<Reals>(reinterpret_cast<const char*>(from));
  };
  for (int i = 0; i < count; i += kLanes) {
    write(reinterpret_cast<char*>(vector_pow + i), evaluate<Pow>(type, load(x + i), load(y + i)));
  }
}
