// Lets Ctrl-C, and Python's other signal handlers, reach a long call that has released the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <chrono>

#include "cpu/float_mode.h"

class SignalWatch {
 public:
  // Python runs handlers in its main thread alone. After a fork, that is the thread that forked.
  static void find_main_thread() {
    const auto thread = nanobind::module_::import_("threading").attr("main_thread")();
    main_thread_ = nanobind::cast<unsigned long>(thread.attr("ident"));
    pthread_atfork(nullptr, nullptr, [] { main_thread_ = PyThread_get_thread_ident(); });
  }

  // Whether a handler has raised an exception, which is then set.
  bool has_raised() {
    if (PyThread_get_thread_ident() != main_thread_) return false;
    const Clock::time_point now = Clock::now();
    if (next_look_ == Clock::time_point{}) next_look_ = now + kInterval;
    if (now < next_look_) return false;
    next_look_ = now + kInterval;
    const ScopedFloatMode mode;  // a handler could change it
    const nanobind::gil_scoped_acquire gil;
    return PyErr_CheckSignals() != 0;
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Another Python thread can keep the GIL for 5 ms.
  static constexpr std::chrono::milliseconds kInterval{100};

  static inline unsigned long main_thread_ = 0;
  Clock::time_point next_look_{};
};
