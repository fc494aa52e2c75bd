// For each row, `length` distinct integers below `population`, in memory that follows the first.
// They are the start of a shuffle in which step i swaps place i with a partner from i up.
//
// No swap is made. Step i takes what then stands at its partner. That came from place j at the
// latest earlier step j with the same partner, or else it is the partner's own number. So the steps
// are listed by their partners, in a hash table, and the lists' order has no effect.
#pragma once

#include "jobs/shuffle.h"

namespace sb {

// _plans.work.draw describes each field. An item is a step.
struct Subset {
  Source source;
  i64 type, length, share;
  u64 population;

  SB_INLINE i64 items() const { return source.rows * length; }
};

// The workspace has three arrays, of which the first is zeroed. Lists hold steps plus one.
struct SubsetTable {
  Spot at;
  u64 *heads, *successors, *partners;

  SB_INLINE SubsetTable(const Buffers& b, const Subset& p, i64 item)
      : at(item, p.source.rows, p.length),
        heads(b.scratch<u64>(0) + at.run * p.length),
        successors(heads + p.items()),
        partners(successors + p.items()) {}
};

SB_INLINE u64 exchange_atomically(u64* word, u64 value) {
#ifdef __CUDACC__
  return atomicExch(word, value);
#else
  return __atomic_exchange_n(word, value, __ATOMIC_RELAXED);
#endif
}

SB_INLINE void list_partner(const Buffers& b, const Subset& p, i64 item) {
  const SubsetTable table(b, p, item);
  const Stream stream = p.source.open(b, table.at.run, p.source.origin(b, 0));
  const u64 i = u64(table.at.position);
  const auto word = [&](int attempt) { return word_at<u64>(stream, i, attempt); };
  const u64 partner = table.partners[i] = i + integer_below(p.population - i, word);
  table.successors[i] = exchange_atomically(table.heads + partner % u64(p.length), i + 1);
}

SB_INLINE void follow_partner(const Buffers& b, const Subset& p, i64 item) {
  const SubsetTable table(b, p, item);
  u64 place = table.partners[table.at.position];
  for (u64 time = u64(table.at.position);; place = time) {
    u64 latest = 0;
    for (u64 j = table.heads[place % u64(p.length)]; j != 0; j = table.successors[j - 1]) {
      if (j <= time && table.partners[j - 1] == place) latest = greater(latest, j);
    }
    if (latest == 0) break;
    time = latest - 1;
  }
  store_bits(int(p.type), b.out + item * size_of(int(p.type)), place);
}

}  // namespace sb
