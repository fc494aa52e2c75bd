// index_add through tables of exact accumulators. Each task fills a table of its own.
#pragma once

#include "cpu/simd.h"

#include "jobs/tables.h"

namespace sb {

// A table is larger than the cache, so deposits wait in a queue while their words are fetched.
template <int N>
struct QueuedSink {
  struct Deposit {
    i64* first;
    i64 pieces[N];
  };

  i64* word;
  int base;
  Deposit* end;

  SB_INLINE void add(int counter, const i64 (&one)[1]) const { word[counter] += one[0]; }

  SB_INLINE void add(int first, const i64 (&pieces)[N]) {
    __builtin_prefetch(end->first = word + first, 1);
    SB_UNROLL
    for (int i = 0; i < N; ++i) end->pieces[i] = pieces[i];
    ++end;
  }
};

inline void scatter(const Buffers& job_buffers, const Scatter& job, i64 task) {
  constexpr i64 kQueued = 64;
  // Copies, or the compiler would reload them after every store.
  const Buffers b = job_buffers;
  const Scatter p = job;
  const Range terms = p.split(task);
  with_type(p.y_type, [&](auto element) {
    constexpr int kElement = decltype(element)::value;
    using Sink = QueuedSink<is_wide(kElement) ? 3 : 2>;
    typename Sink::Deposit queue[kQueued];
    for (i64 first = terms.begin; first < terms.end; first += kQueued) {
      Sink sink = {nullptr, int(p.window.base), queue};
      for (i64 term = first; term < lesser(first + kQueued, terms.end); ++term) {
        p.index_type == kInt64 ? scatter_term<kElement, kInt64>(b, p, term, task, sink)
                               : scatter_term<kElement>(b, p, term, task, sink);
      }
      for (const auto* one = queue; one < sink.end; ++one)
        PlainSink{one->first, 0}.add(0, one->pieces);
    }
  });
}

}  // namespace sb
