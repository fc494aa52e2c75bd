// The CPU as a device: a launch is tasks for the thread pool.
#pragma once

#include <cstring>

#include "cpu/kernels.h"
#include "cpu/pool.h"
#include "runner/device.h"

namespace sb::runner {

class Host final : public Device {
 public:
  void launch(const Launch& launch, const Buffers& buffers, Stream,
              const MustStop& must_stop) override {
    const auto task = [&](i64 k) {
      static_cast<const CpuKernel*>(launch.kernel)->run(&buffers, launch.parameters.data(), k);
    };
    if (!run_tasks(launch.grid, launch.block, task, must_stop)) throw Stopped();
  }

  void zero(u64 address, size_t bytes, Stream) override {
    std::memset(reinterpret_cast<char*>(address), 0, bytes);
  }
};

}  // namespace sb::runner
