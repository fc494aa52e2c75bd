// GEMM on the CPU, through a BLAS that the caller found. It brings its own threads.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

#include "cpu/float_mode.h"
#include "runner/device.h"
#include "runner/host_memory.h"

namespace sb::runner {

// OpenBLAS hangs a process that forks while it works. So a fork waits for each of these to end.
class DelayingForks {
 public:
  // Handlers run in reverse order, so this must follow the loading of BLAS, which has its own.
  static void install() {
    [[maybe_unused]] static const int once = pthread_atfork(close, open, open);
  }

  DelayingForks() {
    const std::lock_guard<std::mutex> lock(entrance_);
    ++under_way_;
  }
  ~DelayingForks() { --under_way_; }

 private:
  static void close() {
    entrance_.lock();
    while (under_way_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  static void open() { entrance_.unlock(); }

  static inline std::mutex entrance_;
  static inline std::atomic<int> under_way_{0};
};

class Blas final : public GemmLibrary {
 public:
  // Fortran's interface. Its integers are passed by address and fit 31 bits, so 64-bit ones suit
  // a library of either width. The last two arguments are the lengths of the first two.
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  template <class Real>
  using Routine = void (*)(const char* transa, const char* transb, const i64* m, const i64* n,
                           const i64* k, const Real* alpha, const Real* a, const i64* lda,
                           const Real* b, const i64* ldb, const Real* beta, Real* c, const i64* ldc,
                           size_t, size_t);

  Blas(u64 dgemm, u64 sgemm)
      : dgemm_(reinterpret_cast<Routine<double>>(dgemm)),
        sgemm_(reinterpret_cast<Routine<float>>(sgemm)) {
    DelayingForks::install();
  }

  void multiply(const Gemm& g, u64 panels, u64, size_t, Stream,
                const MustStop& must_stop) override {
    const ScopedFloatMode mode;  // which also drops the flags that some libraries raise
    if (g.integer) return multiply_residues(g, panels, must_stop);
    for (i64 k = 0; k < g.batch; ++k) {
      if (must_stop()) throw Stopped();
      const Matrices<double, double> m(g, panels, k);
      call(dgemm_, g, g.depth, m.a, g.a_step, m.b, g.b_step, m.c);
    }
  }

 private:
  template <class Operand, class Result>
  struct Matrices {
    Matrices(const Gemm& g, u64 panels, i64 k)
        : a(reinterpret_cast<const Operand*>(panels + g.a_at) + k * g.rows * g.a_step),
          b(reinterpret_cast<const Operand*>(panels + g.b_at) + k * g.columns * g.b_step),
          c(reinterpret_cast<Result*>(panels + g.c_at) + k * g.rows * g.columns) {}
    const Operand *a, *b;
    Result* c;
  };

  // BLAS is column-major, so it is asked for the transpose, b @ a.T.
  template <class Real>
  static void call(Routine<Real> gemm, const Gemm& g, i64 depth, const Real* a, i64 a_step,
                   const Real* b, i64 b_step, Real* c) {
    const Real one = 1, zero = 0;
    const DelayingForks delay;
    gemm("T", "N", &g.columns, &g.rows, &depth, &one, b, &b_step, a, &a_step, &zero, c, &g.columns,
         1, 1);
  }

  static void widen(const std::int8_t* from, i64 step, i64 lines, i64 depth, float* __restrict to) {
    for (i64 line = 0; line < lines; ++line, from += step, to += depth) {
      std::copy_n(from, depth, to);
    }
  }

  // float32 holds every partial sum of 1,024 terms, as each is at most 2^14.
  void multiply_residues(const Gemm& g, u64 panels, const MustStop& must_stop) const {
    const i64 most = std::min<i64>(g.depth, 1024), outputs = g.rows * g.columns;
    const size_t bytes = sizeof(float) * ((g.rows + g.columns) * most + outputs);
    const HostMemory memory(bytes, false);
    prefer_huge_pages(memory.data(), bytes);
    float* const a = reinterpret_cast<float*>(memory.data());
    float *const b = a + g.rows * most, *const c = b + g.columns * most;
    for (i64 k = 0; k < g.batch; ++k) {
      const Matrices<std::int8_t, std::int32_t> m(g, panels, k);
      std::fill_n(m.c, outputs, 0);
      for (i64 first = 0; first < g.depth; first += most) {
        if (must_stop()) throw Stopped();
        const i64 depth = std::min(most, g.depth - first);
        widen(m.a + first, g.a_step, g.rows, depth, a);
        widen(m.b + first, g.b_step, g.columns, depth, b);
        call(sgemm_, g, depth, a, depth, b, depth, c);
        for (i64 i = 0; i < outputs; ++i) m.c[i] += std::int32_t(c[i]);
      }
    }
  }

  Routine<double> dgemm_;
  Routine<float> sgemm_;
};

}  // namespace sb::runner
