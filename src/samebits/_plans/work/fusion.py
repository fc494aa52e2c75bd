"""A traced formula over broadcast operands, for _kernels/cpu/formula.h and cuda/formula.cu."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import Layout, Shape, broadcast_strides
from samebits._core.locks import made_once
from samebits._core.schema import constant

MAX_OPERANDS = constant("cuda/formula.cu", "kMaxOperands")

_OPERATORS = {
    **{"lt": "{}<{}", "le": "{}<={}", "gt": "{}>{}", "ge": "{}>={}", "eq": "{}=={}"},
    **{"ne": "{}!={}", "negative": "-{}", "negated": "!{}", "both": "{}&&{}", "either": "{}||{}"},
}


class Term(NamedTuple):
    source: Literal["operand", "step", "constant"]
    number: int  # of the operand or the step; a constant's bits in the working type

    def __str__(self) -> str:
        patterns = {"operand": "x[{}]", "step": "t{}", "constant": "f.constant({:#x})"}
        return patterns[self.source].format(self.number)


class Step(NamedTuple):
    name: str  # as in _formulas/namespace.py, or that of a comparison in `operator`
    terms: tuple[Term, ...]

    def __str__(self) -> str:
        call = f"f.{self.name}({','.join(['{}'] * len(self.terms))})"
        return _OPERATORS.get(self.name, call).format(*map(str, self.terms))


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """The last step gives the result, and needs all the others."""

    steps: tuple[Step, ...]
    working_type: DType

    @made_once
    def operands(self) -> frozenset[int]:
        """Those that it reads."""
        terms = (term for step in self.steps for term in step.terms)
        return frozenset(term.number for term in terms if term.source == "operand")

    @made_once
    def passes_on_nans(self) -> bool:
        """Whether the result can be a NaN with a sign or a payload. No arithmetic gives one."""
        passing = {Term("operand", k) for k in self.operands}
        for k, (name, terms) in enumerate(self.steps):
            moved = {"where": terms[1:], "abs": terms, "copysign": terms[:1]}.get(name, ())
            if name == "negative" or passing.intersection(moved):
                passing.add(Term("step", k))
        return Term("step", len(self.steps) - 1) in passing

    @made_once
    def expression(self) -> str:
        """C++, in the operands x[0], x[1], ... and the operations of `f`."""
        steps = "".join(f"const auto t{k}={step};" for k, step in enumerate(self.steps))
        return f"[&]{{{steps}return t{len(self.steps) - 1};}}()"


class Line(NamedTuple):
    extent: int
    strides: Shape  # in bytes, of each operand


def joined(lines: Sequence[Line]) -> tuple[Line, ...]:
    """Joins neighbours (fastest first) wherever every operand steps through evenly."""
    kept: list[Line] = []
    for line in lines:
        if kept and line.strides == tuple(kept[-1].extent * step for step in kept[-1].strides):
            kept[-1] = kept[-1]._replace(extent=kept[-1].extent * line.extent)
        else:
            kept.append(line)
    return tuple(kept)


def lines_of(shape: Shape, layouts: Sequence[Layout]) -> tuple[Line, ...]:
    """The result's axes, fastest first. Never empty."""
    steps = zip(*(broadcast_strides(layout, shape) for layout in layouts), strict=True)
    lines = [Line(*pair) for pair in zip(shape, steps, strict=True) if pair[0] != 1]
    return joined(lines[::-1]) or (Line(1, (0,) * len(layouts)),)


@dataclasses.dataclass(frozen=True)
class Fusion:
    """The result is C-contiguous."""

    shape: Shape
    dtype: DType
    trace: Trace
    operand_types: tuple[DType, ...]
    immediate: tuple[bool, ...]  # the operand's bits stand in place of its address
    lines: tuple[Line, ...]

    @property
    def immediates(self) -> int:
        return sum(flag << k for k, flag in enumerate(self.immediate))
