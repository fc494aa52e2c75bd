// float64 and INT8 GEMM from cuBLAS, on a handle of our own that no caller's setting can reach.
#pragma once

#include "runner/gpu.h"

namespace sb::runner {

class Cublas final : public GemmLibrary {
 public:
  // The GPU must outlive it.
  Cublas(Gpu& gpu, const Lookup& lookup)
      : gpu_(gpu),
        set_stream_(lookup, "cublasSetStream_v2"),
        set_workspace_(lookup, "cublasSetWorkspace_v2"),
        gemm_(lookup, "cublasGemmStridedBatchedEx") {
    const EntryPoint<Handle*> create(lookup, "cublasCreate_v2");
    const Entered entered{gpu};
    const Gpu::Relaxed relaxed(gpu);
    check(create.call(&handle_));
  }

  void multiply(const Gemm& g, u64 panels, u64 work, size_t work_bytes, Stream stream,
                const MustStop&) override {
    static constexpr double kReals[] = {0, 1};
    static constexpr int kIntegers[] = {0, 1};
    const Kind kind = g.integer ? Kind{kR8I, kR32I, kCompute32I, kIntegers, kIntegers + 1}
                                : Kind{kR64F, kR64F, kCompute64FPedantic, kReals, kReals + 1};
    const auto at = [&](i64 offset) { return reinterpret_cast<void*>(panels + offset); };
    const Gpu::Relaxed relaxed(gpu_);
    const std::lock_guard<std::mutex> lock(using_handle_);
    check(set_stream_.call(handle_, stream));  // which resets the workspace
    check(set_workspace_.call(handle_, reinterpret_cast<void*>(work), work_bytes));
    // cuBLAS is column-major, so it is asked for the transpose, b @ a.T.
    check(gemm_.call(handle_, kTransposed, kPlain, int(g.columns), int(g.rows), int(g.depth),  //
                     kind.one, at(g.b_at), kind.operand, int(g.b_step), g.columns * g.b_step,  //
                     at(g.a_at), kind.operand, int(g.a_step), g.rows * g.a_step,               //
                     kind.zero, at(g.c_at), kind.result, int(g.columns), g.rows * g.columns,   //
                     int(g.batch), kind.arithmetic, kDefaultAlgorithm));
  }

 private:
  using Handle = void*;

  // As in cublas_api.h. Pedantic float64 rules out emulation, which the environment could turn on.
  enum : int { kPlain = 0, kTransposed = 1, kDefaultAlgorithm = -1 };
  enum : int { kR64F = 1, kR8I = 3, kR32I = 10, kCompute64FPedantic = 71, kCompute32I = 72 };

  struct Kind {
    int operand, result, arithmetic;
    const void *zero, *one;
  };

  static void check(int status) {
    if (status != 0) throw CallFailed("cuBLAS failed with status " + std::to_string(status));
  }

  Gpu& gpu_;
  const EntryPoint<Handle, Stream> set_stream_;
  const EntryPoint<Handle, void*, size_t> set_workspace_;
  const EntryPoint<Handle, int, int, int, int, int,          // transa, transb, m, n, k
                   const void*, const void*, int, int, i64,  // alpha, A, its type, lda, stride
                   const void*, int, int, i64,               // B
                   const void*, void*, int, int, i64,        // beta, C
                   int, int, int>                            // batch, arithmetic, algorithm
      gemm_;
  Handle handle_ = nullptr;
  std::mutex using_handle_;
};

}  // namespace sb::runner
