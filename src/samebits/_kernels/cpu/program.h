// A formula as data. _plans/cpu/program.py describes each field.
#pragma once

#include "cpu/slabs.h"

namespace sb {

constexpr int kMaxInstructions = 128, kMaxRegisters = 64, kMaxProgramAxes = 8, kInputs = 5;
constexpr int kRegisterBytes = 32768;  // of all registers together

// What an instruction does, if it is no Operation. The elementary functions follow kFunction, in
// the order of their names. A condition is 0 or 1 in the working type.
enum Opcode : int {
  kNegative = 8,
  kAbs,
  kCopysign,
  kWhere,
  kLt,
  kLe,
  kGt,
  kGe,
  kEq,
  kNe,
  kBoth,
  kEither,
  kNegated,
  kThroughFloat16,
  kThroughBfloat16,
  kFunction
};

struct Instruction {
  int opcode, out, in[3];
};

struct Places {
  i64 in[kInputs], out;
};

struct ProgramAxis {
  i64 extent;
  Places stride;
};

struct Program {
  i64 type, working_type, operands, operand_type[kInputs], immediates, forced;
  i64 register_length, constant_count, instruction_count, rank;
  Slabs slabs;
  u64 constants[kMaxRegisters];
  ProgramAxis axes[kMaxProgramAxes];
  Instruction instructions[kMaxInstructions];
};

SB_INLINE Places advanced(Places at, const Places& stride, i64 steps) {
  for (int k = 0; k < kInputs; ++k) at.in[k] += steps * stride.in[k];
  at.out += steps * stride.out;
  return at;
}

}  // namespace sb
