// Special functions branch and loop, so they take one element at a time.
#pragma once

#include "cpu/elementwise.h"
#include "jobs/special.h"

namespace sb {

struct SlabbedSpecial : Broadcast {
  Slabs slabs;
};

template <class Function>
SB_COLD void store_specials(const Buffers& b, const SlabbedSpecial& p, i64 task,
                            Function function) {
  for_each_place(p, task, [&](const Offsets& at) { store_special(b, p, at, function); });
}

template <auto Function>
void special_task(const Buffers& b, const SlabbedSpecial& p, i64 task) {
  store_specials(b, p, task, Function);
}

}  // namespace sb
