// A small thread pool. It is not OpenMP because a forked child hangs under libgomp, and a second
// OpenMP runtime beside PyTorch's can crash.
#pragma once

#include <functional>

// Calls task(0) ... task(count - 1) on up to `threads` threads, the caller's among them, each in
// the default floating-point mode. While the pool serves another caller, this one works alone.
// The caller's thread asks `must_stop` after each of its tasks. If that says so, no more are begun,
// and the answer is false.
bool run_tasks(long long count, int threads, const std::function<void(long long)>& task,
               const std::function<bool()>& must_stop);
