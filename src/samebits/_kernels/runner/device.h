// What the runner needs of a device, and of the library that multiplies matrices on it.
#pragma once

#include <functional>
#include <stdexcept>

#include "jobs/layout.h"
#include "runner/plan.h"

namespace sb::runner {

using Stream = void*;

// The caller is asked between tasks and tiles whether to go on. A no throws Stopped.
using MustStop = std::function<bool()>;
struct Stopped {};

// A call to the driver or to cuBLAS failed.
struct CallFailed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Host memory that kernels write to directly, for a fault and for a single result.
struct Mailbox {
  i64 fault;
  double result;
};

// The defaults suit a device whose work is done when `launch` returns.
class Device {
 public:
  virtual ~Device() = default;

  // Every other method needs this first; see Entered. If it says yes, leave() must follow.
  virtual bool enter() { return false; }
  virtual void leave() noexcept {}

  virtual void launch(const Launch&, const Buffers&, Stream, const MustStop&) = 0;
  virtual void zero(u64 address, size_t bytes, Stream) = 0;

  virtual bool may_wait(Stream) { return true; }

  // Lets `queue` put work on the stream, waits for it, and returns what it left in a clean mailbox.
  virtual Mailbox collect(Stream, const std::function<void(Mailbox&)>& queue) {
    Mailbox mailbox{};
    queue(mailbox);
    return mailbox;
  }

  // For the faults of launches that nobody waits for. Null if every launch is waited for.
  virtual Mailbox* unattended() { return nullptr; }

  // Gives `queue` a stream that starts after what this one holds now, and that it then waits for.
  virtual void fork(Stream stream, const std::function<void(Stream)>& queue) { queue(stream); }
};

struct Entered {
  Device& device;
  const bool must_leave = device.enter();
  ~Entered() {
    if (must_leave) device.leave();
  }
};

class GemmLibrary {
 public:
  virtual ~GemmLibrary() = default;
  virtual void multiply(const Gemm&, u64 panels, u64 work, size_t work_bytes, Stream,
                        const MustStop&) = 0;
};

}  // namespace sb::runner
