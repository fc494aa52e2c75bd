// Runs a formula's program on one slab after another. An instruction is one vector loop over
// registers that hold a slab each. It rounds to the working type and treats NaN as the step would
// on whole arrays (_formulas/namespace.py), so fusing changes no bit.
#pragma once

#include "cpu/functions.h"
#include "cpu/program.h"
#include "each_function.h"  // written by CMakeLists.txt

namespace sb {

template <class T>
SB_INLINE T quiet_nan() {
  return T(not_a_number());
}

template <class T>
SB_INLINE bool has_minus(T x) {
  if constexpr (sizeof(T) == 4) {
    return bit_cast<int>(x) < 0;
  } else {
    return bits_of(x) < 0;
  }
}

// x times -1 where `turns`. Like any product, that makes a NaN the usual one.
template <class T>
SB_INLINE T turned(bool turns, T x) {
  const T product = x != x ? quiet_nan<T>() : -x;
  return turns ? product : x;
}

// round_double for a float, in 32-bit lanes. A carry out of the fraction is the right next number.
template <int Type>
SB_INLINE u64 round_float(float x) {
  const u32 bits = bit_cast<u32>(x), size = bits & 0x7fffffff;
  u32 rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  if (Type == kFloat16) {
    const u32 normal = lesser((size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
    // The last place of 1/2 is the spacing of float16's subnormals.
    const u32 subnormal = bit_cast<u32>(bit_cast<float>(size) + 0.5f) - bit_cast<u32>(0.5f);
    rounded = (size < 113 << 23 ? subnormal : normal) | (bits >> 16 & 0x8000);
  }
  return x != x ? u32(FloatFormat(Type).nan()) : rounded;
}

template <int Type, class T>
SB_INLINE u64 round_to(T x) {
  return sizeof(T) == 4 && size_of(Type) == 2 ? round_float<Type>(float(x)) : round_double(Type, x);
}

template <class T, class Step>
SB_INLINE void for_each_element(const char* const (&in)[3], char* out, int count, Step step) {
  const char *a = in[0], *b = in[1], *c = in[2];
  SB_INDEPENDENT
  for (i64 at = 0; at < count * i64(sizeof(T)); at += sizeof(T))
    write<T>(out + at, step(read<T>(a + at), read<T>(b + at), read<T>(c + at)));
}

// `out` must be none of the operands.
template <class T>
SB_COLD void execute(int opcode, const char* const (&in)[3], char* out, int count, bool forced) {
  const auto each = [&](auto step) { for_each_element<T>(in, out, count, step); };
  const auto test = [&](auto holds) {
    each([=](T x, T y, T) { return holds(x, y) ? T(1) : T(0); });
  };
  switch (opcode) {
    case kNegative:
      return each([](T x, T, T) { return -x; });
    case kAbs:
      return each([](T x, T, T) { return turned(has_minus(x), x); });
    case kCopysign:
      return each(
          [](T x, T y, T) { return turned(has_minus(y) & (y == y), turned(has_minus(x), x)); });
    case kWhere:
      return each([](T chosen, T x, T y) { return chosen != 0 ? x : y; });
    case kLt:
      return test([](T x, T y) { return x < y; });
    case kLe:
      return test([](T x, T y) { return x <= y; });
    case kGt:
      return test([](T x, T y) { return x > y; });
    case kGe:
      return test([](T x, T y) { return x >= y; });
    case kEq:
      return test([](T x, T y) { return x == y; });
    case kNe:
      return test([](T x, T y) { return x != y; });
    case kBoth:
      return each([](T x, T y, T) { return x * y; });
    case kEither:
      return each([](T x, T y, T) { return greater(x, y); });
    case kNegated:
      return each([](T x, T, T) { return 1 - x; });
    case kThroughFloat16:
      return each([](T x, T, T) { return T(widen_float16(u32(round_to<kFloat16>(x)))); });
    case kThroughBfloat16:
      return each([](T x, T, T) { return T(bit_cast<float>(u32(round_to<kBfloat16>(x)) << 16)); });
  }
  if (opcode >= kFunction) {
#define SB_BLOCK_OF(name, F) evaluate_block<F, T>,
    static constexpr BlockFunction kBlocks[] = {SB_EACH_FUNCTION(SB_BLOCK_OF)};
    return kBlocks[opcode - kFunction](in[0], in[1], out, count, forced);
  }
  with_operation(opcode, [&](auto operation) {
    apply_block<kTypeOf<T>, decltype(operation)::value, T>(in[0], in[1], in[2], out, count);
  });
}

template <class T>
SB_COLD void round_block(int type, const char* from, char* to, int count) {
  with_float_type(type, [&](auto fixed) {
    constexpr int kType = decltype(fixed)::value;
    if constexpr (kType != kAny && kType != kTypeOf<T>) {
      SB_INDEPENDENT
      for (int i = 0; i < count; ++i) {
        store_bits(kType, to + i * size_of(kType), round_to<kType>(read<T>(from + i * sizeof(T))));
      }
    }
  });
}

// The registers are the operands, then the constants, then what the instructions write.
template <class T>
void run_program(const Buffers& b, const Program& p, i64 task) {
  alignas(64) T room[kRegisterBytes / sizeof(T)];
  const auto room_of = [&](i64 k) { return room + k * p.register_length; };
  const char* registers[kMaxRegisters];
  for (int k = 0; k < p.operands + p.constant_count; ++k) {
    if (k < p.operands && !(p.immediates >> k & 1)) continue;
    char element[8];
    store_bits(kTypeOf<T>, element,
               k < p.operands ? reinterpret_cast<u64>(b.in[k]) : p.constants[k - p.operands]);
    convert(room_of(k), kTypeOf<T>, element, 0, int(p.register_length));
    registers[k] = reinterpret_cast<char*>(room_of(k));
  }
  const Pitch result = pitch_of(p.axes, [](const Places& all) { return all.out; });
  const auto run = [&](const Instruction& step, char* out, int count) {
    const char* const in[3] = {registers[step.in[0]], registers[step.in[1]], registers[step.in[2]]};
    execute<T>(step.opcode, in, out, count, p.forced != 0);
    return registers[step.out] = out;
  };
  const auto run_aside = [&](const Instruction& step, int count) {
    return run(step, reinterpret_cast<char*>(room_of(step.out)), count);
  };
  for_each_slab(p.slabs, p.axes, p.rank, task, [&](const Places& at, Slab slab) {
    const int type = int(p.type), count = slab.count();
    char* const to = b.out + at.out;
    for (int k = 0; k < p.operands; ++k) {
      if (p.immediates >> k & 1) continue;
      registers[k] = staged(room_of(k), int(p.operand_type[k]), b.in[k] + at.in[k],
                            pitch_of(p.axes, [k](const Places& all) { return all.in[k]; }), slab);
    }
    const Instruction* last = p.instructions + p.instruction_count - 1;
    for (const Instruction* step = p.instructions; step < last; ++step) run_aside(*step, count);
    bool is_read = false;  // the destination, as an operand
    for (int k : last->in) is_read |= registers[k] == to;
    store_slab(size_of(type), to, result, slab, !is_read, [&](char* out) {
      if (type == kTypeOf<T>) return void(run(*last, out, count));
      round_block<T>(type, run_aside(*last, count), out, count);
    });
  });
}

inline void formula(const Buffers& b, const Program& p, i64 task) {
  p.working_type == kFloat64 ? run_program<double>(b, p, task) : run_program<float>(b, p, task);
}

}  // namespace sb
