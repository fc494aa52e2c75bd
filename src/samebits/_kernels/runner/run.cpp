#include "runner/run.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runner/host_memory.h"

namespace sb::runner {
namespace {

// What a step inherits from the steps around it.
struct Frame {
  Addresses at;
  i64* fault;
  Stream stream;
};

Buffers buffers_of(const Frame& frame) {
  static_assert(sizeof(Buffers) == (kInputs + kOutputs + 2) * sizeof(char*));
  const auto at = [&](int slot) { return reinterpret_cast<char*>(frame.at[slot]); };
  return {{at(0), at(1), at(2), at(3), at(4)},
          at(kOut),
          at(kWork),
          frame.fault,
          {at(kOut + 1), at(kOut + 2)}};
}

class Walk {
 public:
  Walk(Device& device, const MustStop& must_stop) : device_(device), must_stop_(must_stop) {}

  bool has_waited = false;

  void run(const Plan& plan, const Frame& frame) {
    std::visit([&](const auto& step) { this->run(step, frame); }, plan->kind);
  }

  Mailbox run_and_wait(const Plan& plan, Frame frame, bool for_result) {
    has_waited = true;
    return device_.collect(frame.stream, [&](Mailbox& mailbox) {
      frame.fault = &mailbox.fault;
      if (for_result) frame.at[kOut] = reinterpret_cast<u64>(&mailbox.result);
      run(plan, frame);
    });
  }

 private:
  void run(const Launch& launch, const Frame& frame) {
    device_.launch(launch, buffers_of(frame), frame.stream, must_stop_);
  }

  void run(const Zero& zero, const Frame& frame) {
    device_.zero(frame.at[zero.slot], zero.bytes, frame.stream);
  }

  void run(const Gemms& step, const Frame& frame) {
    const auto in_turns = [&](Stream side) {
      for (size_t k = 0; k < step.gemms.size(); ++k) {
        const bool aside = k % 2 == 1 && side != frame.stream;
        step.library->multiply(step.gemms[k], frame.at[kPanels],
                               frame.at[kWork] + aside * step.workspace, step.workspace,
                               aside ? side : frame.stream, must_stop_);
      }
    };
    if (step.streams == 1 || !device_.may_wait(frame.stream)) return in_turns(frame.stream);
    device_.fork(frame.stream, in_turns);
  }

  void run(const Sequence& sequence, const Frame& frame) {
    for (const Plan& step : sequence.steps) run(step, frame);
  }

  void run(const Rebind& rebind, const Frame& frame) {
    Frame inner = frame;
    for (const auto& [to, from, offset] : rebind.changes) inner.at[to] = frame.at[from] + offset;
    run(rebind.body, inner);
  }

  void run(const Loop& loop, const Frame& frame) {
    constexpr Slot kMoved[] = {kA, kB, kAddend, kOut};
    Frame inner = frame;
    for (i64 k = loop.begin; k < loop.end; ++k) {
      if (must_stop_()) throw Stopped();
      for (int i = 0; i < 4; ++i) inner.at[kMoved[i]] = frame.at[kMoved[i]] + k * loop.strides[i];
      run(loop.body, inner);
    }
  }

  void run(const Scratch& scratch, Frame frame) {
    const HostMemory memory(scratch.bytes, scratch.kept);
    prefer_huge_pages(memory.data(), scratch.zeroed);  // a table that is written at random
    std::memset(memory.data(), 0, scratch.zeroed);
    frame.at[kWork] = reinterpret_cast<u64>(memory.data());
    run(scratch.body, frame);
  }

  void run(const Tabulated& step, Frame frame) {
    const HostMemory* table = step.kept->memory();
    std::unique_ptr<HostMemory> own;
    if (!table) {
      table = (own = std::make_unique<HostMemory>(step.bytes, false)).get();
      Frame filling = frame;
      filling.at[kOut] = filling.at[kB] = reinterpret_cast<u64>(table->data());
      run(step.fill, filling);
      step.kept->offer(own, step.bytes);
    }
    frame.at[kB] = reinterpret_cast<u64>(table->data());
    run(step.body, frame);
  }

  void run(const Stage& stage, const Frame& frame) {
    const bool has_b = staged_ == &stage && staged_b_ == frame.at[kB];
    const bool has_all = std::exchange(staged_ahead_, false) && has_b;
    if (!has_all) run(has_b ? stage.keeping_b : stage.whole, frame);
    staged_ = &stage, staged_b_ = frame.at[kB];
  }

  void run(const Choice& choice, const Frame& frame) {
    run(choice.branches[device_.may_wait(frame.stream) ? choose(choice, frame) : choice.unseen],
        frame);
  }

  int choose(const Choice& choice, const Frame& frame) {
    int branch = 0;
    const auto survey = [&](Stream stream) {
      const double found = run_and_wait(choice.survey, {frame.at, nullptr, stream}, true).result;
      branch = int(std::count_if(choice.limits.begin(), choice.limits.end(),
                                 [&](double limit) { return !(found <= limit); }));
    };
    if (choice.first_stages.empty()) return survey(frame.stream), branch;
    // A choice made twice is likely again, and beginning with it keeps the GPU busy in the wait.
    History& history = *choice.history;
    const int last = history.last;
    device_.fork(frame.stream, [&](Stream side) {
      if (last >= 0 && history.earlier == last) {
        run(choice.first_stages[last], frame);
        staged_ahead_ = true;
      }
      survey(side);
    });
    history.earlier = last, history.last = branch;
    return branch;
  }

  Device& device_;
  const MustStop& must_stop_;

  // What the panels hold.
  const Stage* staged_ = nullptr;
  u64 staged_b_ = 0;
  bool staged_ahead_ = false;
};

}  // namespace

Outcome run(Device& device, const Plan& plan, const Addresses& at, Stream stream, Wait wait,
            const MustStop& must_stop) {
  const Entered entered{device};
  Mailbox* const unattended = device.unattended();
  Walk walk(device, must_stop);
  Mailbox mailbox{};
  const Frame frame = {at, unattended ? &unattended->fault : &mailbox.fault, stream};
  if (wait == Wait::kForResult || (wait == Wait::kForFaults && device.may_wait(stream))) {
    mailbox = walk.run_and_wait(plan, frame, wait == Wait::kForResult);
  } else {
    walk.run(plan, frame);
  }
  Outcome outcome = {mailbox.fault, 0, mailbox.result};
  if (unattended && walk.has_waited && !outcome.fault) {
    outcome.earlier_fault = __atomic_exchange_n(&unattended->fault, 0, __ATOMIC_RELAXED);
  }
  return outcome;
}

}  // namespace sb::runner
