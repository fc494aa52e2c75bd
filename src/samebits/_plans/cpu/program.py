"""Turns a traced formula into instructions on registers, for _kernels/cpu/formula.h."""

import functools
from typing import NamedTuple

from samebits._core.schema import Fields, constant, constants
from samebits._plans.work.codes import Operation
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._plans.work.fusion import Step, Term, Trace

MAX_INSTRUCTIONS, MAX_REGISTERS, MAX_AXES, REGISTER_BYTES, FIRST_FUNCTION = constants(
    "cpu/program.h",
    "kMaxInstructions",
    "kMaxRegisters",
    "kMaxProgramAxes",
    "kRegisterBytes",
    "kFunction",
)
_MOVES = ("negative", "abs", "copysign", "where")  # they can pass on a NaN as it is
_CONDITIONS = ("lt", "le", "gt", "ge", "eq", "ne", "both", "either", "negated")
_ROUNDINGS = ("through_float16", "through_bfloat16")
OPCODES = {
    **{operation.name.lower(): operation.value for operation in Operation},
    **{
        name: constant("cpu/program.h", f"k{name.title().replace('_', '')}")
        for name in _MOVES + _CONDITIONS + _ROUNDINGS
    },
    **{name: FIRST_FUNCTION + k for k, name in enumerate(FUNCTIONS)},
}


class Program(NamedTuple):
    """A register holds one slab. The first are the operands, and the next the constants."""

    constants: list[int]
    instructions: list[Fields]  # none writes a register that it reads; the last gives the result
    registers: int

    @property
    def fits(self) -> bool:
        return len(self.instructions) <= MAX_INSTRUCTIONS and self.registers <= MAX_REGISTERS


@functools.lru_cache(maxsize=512)
def program_of(trace: Trace, widened: tuple[bool, ...]) -> Program:
    """Widening an operand is a step too, which shows in the bits of a NaN that is only moved."""
    steps = {Term("step", k): step for k, step in enumerate(trace.steps)}
    moved = {term for step in trace.steps if step.name in _MOVES for term in step.terms}
    operands = [Term("operand", k) for k in range(len(widened))]
    steps = {x: Step("convert", (x,)) for x in operands if widened[x.number] and x in moved} | steps
    last_use = {term: made for made, step in steps.items() for term in step.terms}
    numbers = [term for term in last_use if term.source == "constant"]
    register = {term: k for k, term in enumerate(operands + numbers)}
    fixed = count = len(register)
    free: list[int] = []
    instructions = []
    for made, step in steps.items():
        read = [register[term] for term in step.terms]
        register[made] = free.pop() if free else count
        count = max(count, register[made] + 1)
        instructions.append(
            {"opcode": OPCODES[step.name], "out": register[made], "in": (read * 3)[:3]}
        )
        ended = {register[term] for term in step.terms if last_use[term] == made}
        free += sorted(k for k in ended if k >= fixed)
    return Program([term.number for term in numbers], instructions, count)
