// The elementwise steps of a composite, in one pass. SB_FORMULA is their expression, which
// Python traces from a formula, and SB_EACH_FUNCTION lists its elementary functions. Each step
// rounds to float32, as it would in a kernel of its own, so fusing adds no error.
//
// A team of p.lanes threads takes kShare elements each from one line, a lane apart.
#include "cuda/formula_steps.h"
#include "cuda/grid.h"

namespace sb {

constexpr int kShare = 8, kMaxOperands = 5, kMaxRank = 4;

struct Line {
  i64 extent, strides[kMaxOperands];
};

// _plans.work.fusion describes each field.
struct Fusion {
  i64 type, operand_type[kMaxOperands], immediates;
  i64 forced, lanes, teams_per_line, teams, rank;
  Line lines[kMaxRank];
};

// Where a team's line starts, in each operand and in the result.
struct Start {
  const char* in[SB_OPERANDS];
  i64 out;

  SB_INLINE Start(const Buffers& b, const Fusion& p, u32 line) : out(line * p.lines[0].extent) {
    SB_UNROLL
    for (int k = 0; k < SB_OPERANDS; ++k) in[k] = b.in[k];
    SB_UNROLL
    for (int axis = 1; axis < kMaxRank; ++axis) {
      if (axis >= p.rank) break;
      const u32 rest = axis + 1 == p.rank ? 0 : line / u32(p.lines[axis].extent);
      const u32 place = line - rest * u32(p.lines[axis].extent);
      SB_UNROLL
      for (int k = 0; k < SB_OPERANDS; ++k) in[k] += place * p.lines[axis].strides[k];
      line = rest;
    }
  }
};

SB_COLD void finish_element(const Buffers& b, const Fusion& p, u32 line, u32 column) {
  const Start start(b, p, line);
  float x[SB_OPERANDS];
  for (int k = 0; k < SB_OPERANDS; ++k) {
    const int type = int(p.operand_type[k]);
    const char* from = start.in[k] + column * p.lines[0].strides[k];
    x[k] = value_of(
        type, u32(p.immediates >> k & 1 ? reinterpret_cast<u64>(from) : load_bits(type, from)));
  }
  [[maybe_unused]] Steps<false> f = {{}, p.forced != 0, true};
  const float result = SB_FORMULA;
  with_narrow_type(p.type,
                   [&](auto type) { store_as<type.value>(b.out, start.out + column, result); });
}

}  // namespace sb

using namespace sb;

SB_KERNEL(formula, Fusion, kBlock, SB_OPERANDS <= 2 ? 4 : 3) {
  const u32 lanes = u32(p.lanes), extent = u32(p.lines[0].extent), thread = u32(thread_index());
  const u32 team = thread >> (__ffs(lanes) - 1);
  if (team >= p.teams) return;
  const u32 line = p.rank == 1 ? 0 : team / u32(p.teams_per_line);
  const u32 first = (team - line * u32(p.teams_per_line)) * lanes * kShare + (thread & (lanes - 1));
  const Start start(b, p, line);

  // Nothing is converted until every load is on its way.
  u32 bits[SB_OPERANDS][kShare];
  SB_UNROLL
  for (int k = 0; k < SB_OPERANDS; ++k) {
    const auto load = [&](int type) {
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) {
        const u32 column = lesser(first + i * lanes, extent - 1);
        bits[k][i] = u32(load_bits(type, start.in[k] + column * p.lines[0].strides[k]));
      }
    };
    const int size = size_of(int(p.operand_type[k]));
    if (p.immediates >> k & 1) {
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) bits[k][i] = u32(reinterpret_cast<u64>(b.in[k]));
    } else {
      size == 4 ? load(kUint32) : size == 2 ? load(kUint16) : load(kUint8);
    }
  }
  SB_UNROLL
  for (int k = 0; k < SB_OPERANDS; ++k) {
    if (size_of(int(p.operand_type[k])) != 2) continue;
    with_narrow_type(p.operand_type[k], [&](auto type) {
      SB_UNROLL
      for (int i = 0; i < kShare; ++i) bits[k][i] = bit_cast<u32>(value_of(type.value, bits[k][i]));
    });
  }

  float results[kShare];
  u32 unsettled = p.forced ? (1u << kShare) - 1 : 0;
  SB_UNROLL
  for (int i = 0; i < kShare; ++i) {
    float x[SB_OPERANDS];
    SB_UNROLL
    for (int k = 0; k < SB_OPERANDS; ++k) x[k] = bit_cast<float>(bits[k][i]);
    Steps<true> f = {{}, false, true};
    results[i] = SB_FORMULA;
    if (!f.settled) unsettled |= 1u << i;
  }
  with_narrow_type(p.type, [&](auto type) {
    SB_UNROLL
    for (int i = 0; i < kShare; ++i) {
      const u32 column = first + i * lanes;
      if (column < extent) store_as<type.value>(b.out, start.out + column, results[i]);
    }
  });
  for (; unsettled != 0; unsettled &= unsettled - 1) {
    const u32 column = first + (__ffs(unsettled) - 1) * lanes;
    if (column < extent) finish_element(b, p, line, column);
  }
}
