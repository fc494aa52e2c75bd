#include "cpu/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "cpu/float_mode.h"

namespace {

using Task = std::function<void(long long)>;
using Stop = std::function<bool()>;

// Solvers call again within microseconds, and waking a sleeping thread takes tens of them.
template <class Ready>
bool spin_until(Ready ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

// Loans of teams end when this changes.
std::atomic<unsigned> loan_period{1};

// The OpenMP threads of a framework that works in this thread.
struct Team {
  TeamRun run = nullptr;
  TeamSize size = nullptr;
  unsigned period = 0;

  // Every member must wake, so a team that is larger than the work is left alone.
  int helpers(int wanted) const {
    const int others = period == loan_period ? size() - 1 : 0;
    return others <= wanted ? others : 0;
  }
};

thread_local Team team;

class Pool {
 public:
  // Not a mutex, since a signal handler may call again from the thread that owns the pool.
  bool try_to_own() { return !owned_.exchange(true, std::memory_order_acquire); }

  bool run_and_release(long long count, int helpers, const Task& task, const Stop& must_stop) {
    const int borrowed = team.helpers(helpers);
    helpers -= borrowed;
    grow(helpers);
    {
      const std::lock_guard<std::mutex> lock(state_);
      task_ = &task, count_ = count, next_ = 0, openings_ = helpers;
    }
    for (int i = 0; i < helpers; ++i) wake_.notify_one();
    bool stopped = false;
    const auto caller = std::this_thread::get_id();
    auto take_part = [&] {
      const ScopedFloatMode mode;
      const bool asks = std::this_thread::get_id() == caller;
      for (long long i = next_++; i < count; i = next_++) {
        task(i);
        if (asks && (stopped = must_stop())) next_ = count;
      }
    };
    if (borrowed > 0) {
      team.run([](void* part) { (*static_cast<decltype(take_part)*>(part))(); }, &take_part, 0, 0);
    } else {
      take_part();
    }
    std::unique_lock<std::mutex> lock(state_);
    openings_ = 0;  // a worker that has not started yet is not waited for
    lock.unlock();
    const auto finished = [&] { return working_ == 0; };
    if (!spin_until(finished)) {
      lock.lock();
      done_.wait(lock, finished);
    }
    owned_.store(false, std::memory_order_release);
    return !stopped;
  }

 private:
  void grow(int helpers) {
    try {
      for (; workers_ < helpers; ++workers_) std::thread(&Pool::work, this).detach();
    } catch (const std::system_error&) {
      // Out of threads: those we have will do the work.
    }
  }

  void work() {
    const ScopedFloatMode mode;
    const auto wanted = [&] { return openings_ > 0; };
    while (true) {
      spin_until(wanted);
      std::unique_lock<std::mutex> lock(state_);
      wake_.wait(lock, wanted);
      --openings_, ++working_;
      lock.unlock();
      for (long long i = next_++; i < count_; i = next_++) (*task_)(i);
      lock.lock();
      if (--working_ == 0) done_.notify_one();
    }
  }

  std::atomic<bool> owned_{false};
  std::mutex state_;
  std::condition_variable wake_, done_;
  const Task* task_ = nullptr;
  long long count_ = 0;
  std::atomic<long long> next_{0};
  std::atomic<int> openings_{0}, working_{0};
  int workers_ = 0;
};

// Never destroyed: its threads outlive main. A forked child has none of them, so it starts afresh.
Pool* pool = (pthread_atfork(nullptr, nullptr, [] { pool = new Pool, ++loan_period; }), new Pool);

}  // namespace

void samebits_lend_team(TeamRun run, TeamSize size) { team = {run, size, loan_period}; }

void samebits_end_loans() { ++loan_period; }

bool run_tasks(long long count, int threads, const Task& task, const Stop& must_stop) {
  const ScopedFloatMode mode;
  const int helpers = static_cast<int>(std::min<long long>(threads, count)) - 1;
  if (Pool* const own = pool; helpers > 0 && own->try_to_own()) {
    return own->run_and_release(count, helpers, task, must_stop);
  }
  for (long long i = 0; i < count; ++i) {
    task(i);
    if (i + 1 < count && must_stop()) return false;
  }
  return true;
}
