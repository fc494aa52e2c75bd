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

class Pool {
 public:
  bool try_run(long long count, int helpers, const Task& task) {
    const std::unique_lock<std::mutex> owner(owner_, std::try_to_lock);
    if (!owner) return false;
    grow(helpers);
    {
      const std::lock_guard<std::mutex> lock(state_);
      task_ = &task, count_ = count, next_ = 0, openings_ = helpers;
    }
    for (int i = 0; i < helpers; ++i) wake_.notify_one();
    drain();
    std::unique_lock<std::mutex> lock(state_);
    openings_ = 0;  // a worker that has not started yet is not waited for
    lock.unlock();
    const auto finished = [&] { return working_ == 0; };
    if (!spin_until(finished)) {
      lock.lock();
      done_.wait(lock, finished);
    }
    return true;
  }

 private:
  void grow(int helpers) {
    try {
      for (; workers_ < helpers; ++workers_) std::thread(&Pool::work, this).detach();
    } catch (const std::system_error&) {
      // Out of threads: those we have will do the work.
    }
  }

  void drain() {
    for (long long i = next_++; i < count_; i = next_++) (*task_)(i);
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
      drain();
      lock.lock();
      if (--working_ == 0) done_.notify_one();
    }
  }

  std::mutex owner_, state_;
  std::condition_variable wake_, done_;
  const Task* task_ = nullptr;
  long long count_ = 0;
  std::atomic<long long> next_{0};
  std::atomic<int> openings_{0}, working_{0};
  int workers_ = 0;
};

// Never destroyed: its threads outlive main. A forked child has none of them, so it starts afresh.
Pool* pool = (pthread_atfork(nullptr, nullptr, [] { pool = new Pool; }), new Pool);

}  // namespace

void run_tasks(long long count, int threads, const Task& task) {
  const ScopedFloatMode mode;
  const int helpers = static_cast<int>(std::min<long long>(threads, count)) - 1;
  if (helpers > 0 && pool->try_run(count, helpers, task)) return;
  for (long long i = 0; i < count; ++i) task(i);
}
