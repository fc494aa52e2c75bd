// Shows the fused multiply-adds of the portable level to test_software_fma.py.
#include "cpu/simd.h"

using namespace sb;

// Needs a whole number of vectors. Writes four rows of results.
extern "C" void run_doubles(int count, const double* a, const double* b, const double* c,
                            double* out) {
  for (int i = 0; i < count; ++i) {
    const int lane = i % kLanes;
    const auto all = [&](const double* x) {
      return read<Reals>(reinterpret_cast<const char*>(x + i - lane));
    };
    out[i] = fused(a[i], b[i], c[i]);
    out[count + i] = fused(all(a), all(b), all(c))[lane];
    out[2 * count + i] = product_error(a[i], b[i], a[i] * b[i]);
    out[3 * count + i] = product_error(all(a), all(b), all(a) * all(b))[lane];
  }
}

extern "C" void run_floats(int count, const float* a, const float* b, const float* c, float* out) {
  for (int i = 0; i < count; ++i) out[i] = fused(a[i], b[i], c[i]);
}
