// Runs plans for XLA, on its threads and streams, with no Python.
//
// A call names its job by one attribute, a digest of all that the job does. So an executable from
// JAX's disk cache or from another process finds that same job here, or fails. XLA's threads flush
// subnormals, which no result sees, since every task and GEMM sets its own floating-point mode.
#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>

#include "runner/run.h"
#include "runner/xla_abi.h"

namespace sb::runner {

struct XlaJob {
  std::string key;
  Device* device;
  std::string device_name;
  Plan plan;
  int inputs, outputs;
  bool has_workspace;  // as one more result
  bool validates;
  bool keeps_fault;                        // for a caller that waits, in place of an error
  std::vector<std::string> fault_phrases;  // from the first Fault on

  std::atomic<i64> kept_fault{0};
  XlaJob* next = nullptr;

  bool is_on_host() const { return device_name == "cpu"; }
};

// Jobs stay until the process ends, since nothing tells us when XLA's last executable, or its last
// queued run, is done with one. So reading takes no lock, which a fork could strand.
class XlaJobs {
 public:
  static XlaJob* find(std::string_view key) {
    XlaJob* job = chain_of(key).load(std::memory_order_acquire);
    while (job && job->key != key) job = job->next;
    return job;
  }

  static void add(XlaJob* job) {
    std::atomic<XlaJob*>& chain = chain_of(job->key);
    job->next = chain.load();
    while (!chain.compare_exchange_weak(job->next, job)) {
    }
  }

 private:
  static constexpr size_t kChains = 4096;
  static std::atomic<XlaJob*>& chain_of(std::string_view key) {
    static std::atomic<XlaJob*> chains[kChains];
    return chains[std::hash<std::string_view>()(key) % kChains];
  }
};

// XLA may still be running a program when Python ends, and BLAS must not be torn down under it.
// So the exit stops the runs that are under way, and waits for each of these to end.
class DelayingExit {
 public:
  static void install() {
    [[maybe_unused]] static const int once =
        std::atexit(close) | pthread_atfork(nullptr, nullptr, [] { under_way_ = 0; });
  }

  static bool is_exiting() { return exiting_; }

  DelayingExit() { ++under_way_; }
  ~DelayingExit() { --under_way_; }

 private:
  static void close() {
    exiting_ = true;
    while (under_way_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  static inline std::atomic<bool> exiting_{false};
  static inline std::atomic<int> under_way_{0};
};

class XlaCall {
 public:
  // The handler for the CPU, or for CUDA.
  template <bool kOnHost, bool kMayBeCaptured>
  static xla::Error* handle(xla::CallFrame* frame) noexcept {
    const XlaCall call(*frame);
    if (call.answers_query(kMayBeCaptured) || frame->stage != xla::kExecuteStage) return nullptr;
    try {
      return call.execute(kOnHost);
    } catch (const Stopped&) {
      return call.error(xla::kCancelled, "samebits stopped, because the process is ending.");
    } catch (const std::bad_alloc&) {
      return call.error(xla::kResourceExhausted, "samebits ran out of memory.");
    } catch (const CallFailed& failure) {
      return call.error(xla::kInternal, std::string("In samebits, ") + failure.what() +
                                            ". Run the call outside jit, with "
                                            "CUDA_LAUNCH_BLOCKING=1, to see where.");
    } catch (const std::exception& failure) {
      return call.error(xla::kInternal, std::string("samebits failed: ") + failure.what());
    }
  }

 private:
  explicit XlaCall(const xla::CallFrame& frame) : frame_(frame) {}

  // XLA asks this as a handler is registered. A plan that waits for its survey, or to report a bad
  // index, goes to a handler that stays out of command buffers.
  bool answers_query(bool may_be_captured) const {
    for (xla::Extension* extension = frame_.head.extension; extension;
         extension = extension->next) {
      if (extension->kind != xla::kMetadataExtension) continue;
      xla::Metadata& answer = *reinterpret_cast<xla::MetadataQuery*>(extension)->answer;
      const size_t size = offsetof(xla::Version, minor) + sizeof(int);
      answer.version = {{size, nullptr}, xla::kMajorVersion, xla::kMinorVersion};
      answer.traits = may_be_captured ? xla::kSuitsCommandBuffers : 0;
      return true;
    }
    return false;
  }

  xla::Error* execute(bool on_host) const {
    XlaJob* const job = find_job();
    if (!job) {
      return error(xla::kFailedPrecondition,
                   "This program was compiled around a plan of samebits that this process has not "
                   "made. It comes from another process, version or machine. Trace and lower its "
                   "function here first.");
    }
    if (job->is_on_host() != on_host) {
      return error(xla::kFailedPrecondition,
                   "samebits planned this traced call for " + job->device_name +
                       ", but JAX runs it elsewhere. Call it under "
                       "`with jax.default_device(device):`, naming the arrays' device.");
    }
    if (frame_.operands.count != job->inputs ||
        frame_.results.count != job->outputs + job->has_workspace) {
      return error(xla::kInvalidArgument, "This call does not fit the plan of samebits it names.");
    }
    Addresses at{};
    for (int k = 0; k < job->inputs; ++k) at[k] = address(frame_.operands, k);
    for (int k = 0; k < job->outputs; ++k) at[kOut + k] = address(frame_.results, k);
    if (job->has_workspace) at[kWork] = address(frame_.results, job->outputs);

    xla::StreamRequest stream = {{sizeof stream, nullptr}, frame_.context, nullptr};
    if (xla::Error* const failure = on_host ? nullptr : frame_.api->get_stream(&stream)) {
      return failure;
    }
    const DelayingExit delay;
    if (DelayingExit::is_exiting()) throw Stopped();
    const Wait wait = job->validates ? Wait::kForFaults : Wait::kNever;
    return report(*job,
                  run(*job->device, job->plan, at, stream.stream, wait, DelayingExit::is_exiting));
  }

  XlaJob* find_job() const {
    const xla::Attributes& attributes = frame_.attributes;
    for (i64 k = 0; k < attributes.count; ++k) {
      if (attributes.kinds[k] == xla::kStringKind && text(attributes.names[k]) == "job") {
        return XlaJobs::find(text(attributes.values[k]));
      }
    }
    return nullptr;
  }

  xla::Error* report(XlaJob& job, const Outcome& outcome) const {
    if (outcome.fault && job.keeps_fault) {
      job.kept_fault = outcome.fault;
    } else if (outcome.fault) {
      return error(xla::kInvalidArgument, "samebits met " + job.fault_phrases[outcome.fault - 1] +
                                              " under jit. Run the call outside jit to see where.");
    } else if (outcome.earlier_fault) {
      return error(xla::kInvalidArgument,
                   "An earlier call, replayed from a CUDA graph, met " +
                       job.fault_phrases[outcome.earlier_fault - 1] +
                       ", so its result is not valid. Run it once outside the graph to see where.");
    }
    return nullptr;
  }

  xla::Error* error(xla::Status status, const std::string& message) const {
    const size_t size = offsetof(xla::ErrorRequest, status) + sizeof status;
    xla::ErrorRequest request = {{size, nullptr}, message.c_str(), status};
    return frame_.api->make_error(&request);
  }

  static u64 address(const xla::Buffers& buffers, int k) {
    return reinterpret_cast<u64>(buffers.items[k]->data);
  }

  static std::string_view text(const void* span) {
    const xla::Text& found = *static_cast<const xla::Text*>(span);
    return {found.data, found.length};
  }

  const xla::CallFrame& frame_;
};

}  // namespace sb::runner
