// Runs a plan in one call. Nothing in this folder knows of Python.
#pragma once

#include "runner/device.h"

namespace sb::runner {

enum class Wait {
  kNever,
  kForFaults,  // unless the stream is being captured
  kForResult,  // the plan's one double goes to the Outcome, in place of an output
};

struct Outcome {
  i64 fault = 0;
  i64 earlier_fault = 0;  // of some launch that nobody waited for
  double result = 0;
};

// Throws Stopped, CallFailed or std::bad_alloc. Any number of threads may run one plan at once.
Outcome run(Device&, const Plan&, const Addresses&, Stream, Wait, const MustStop&);

}  // namespace sb::runner
