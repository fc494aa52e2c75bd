// One operation over broadcast operands.
#pragma once

#include "arith/ieee.h"
#include "jobs/layout.h"

namespace sb {

// _plans.work.elementwise describes each field.
struct Broadcast {
  i64 type, operand_type[3], immediates;
  i64 count, rank;
  Axis axes[kMaxAxes];

  // A scalar travels as its bits, in place of an address.
  SB_INLINE bool is_immediate(int operand) const { return immediates >> operand & 1; }

  SB_INLINE u64 load(const Buffers& b, int operand, i64 offset) const {
    if (is_immediate(operand)) return reinterpret_cast<u64>(b.in[operand]);
    return load_bits(int(operand_type[operand]), b.in[operand] + offset);
  }
};

struct Elementwise : Broadcast {
  i64 operation;
};

// The operands past the operation's own are immediate zeros.
SB_INLINE void apply_mixed_at(const Buffers& b, const Elementwise& p, const Offsets& at) {
  const int types[3] = {int(p.operand_type[0]), int(p.operand_type[1]), int(p.operand_type[2])};
  const u64 bits[3] = {p.load(b, 0, at.x), p.load(b, 1, at.y), p.load(b, 2, at.z)};
  store_bits(int(p.type), b.out + at.out, apply_mixed(int(p.type), int(p.operation), types, bits));
}

}  // namespace sb
