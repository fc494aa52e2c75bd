"""A traced formula of elementwise steps and reductions along rows, for cuda/row_formula.cu."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits._core.dtypes import FLOAT32, DType
from samebits._core.layout import Layout, Shape, broadcast_strides, contiguous_strides
from samebits._core.locks import made_once
from samebits._core.schema import constants
from samebits._plans.work.fusion import Line, Term, joined

ARRAYS, MAX_INPUTS, MAX_NUMBERS = constants(
    "cuda/row_team.h", "kRowArrays", "kFirstRowOutput", "kMaxNumbers"
)
REDUCTIONS = frozenset({"largest", "sum", "dot", "mean", "var"})


class RowStep(NamedTuple):
    name: str  # as in _formulas/rows.py
    terms: tuple[Term, ...]  # a constant's number is its place among the work's numbers
    dtype: DType = FLOAT32  # to which a reduction rounds


class RowProgram(NamedTuple):
    """All that the kernel's source depends on."""

    input_types: tuple[DType, ...]
    varying: tuple[bool, ...]  # whether each input changes along a row
    numbers: int
    steps: tuple[RowStep, ...]
    outputs: tuple[tuple[Term, DType], ...]

    def varies(self, term: Term) -> bool:
        if term.source != "step":
            return term.source == "operand" and self.varying[term.number]
        name, terms, _ = self.steps[term.number]
        return name not in REDUCTIONS and any(map(self.varies, terms))

    def passes_before(self, term: Term) -> int:
        """How many sweeps of a row it takes before the value can be known."""
        if term.source != "step":
            return 0
        name, terms, _ = self.steps[term.number]
        return max(map(self.passes_before, terms)) + (name in REDUCTIONS)

    @property
    def last_pass(self) -> int:
        """That which writes the outputs."""
        return max(self.passes_before(term) for term, _ in self.outputs)

    @property
    def writes_elements(self) -> bool:
        return any(self.varies(term) for term, _ in self.outputs)


@dataclasses.dataclass(frozen=True, eq=False)
class RowFormula:
    """The outputs are C-contiguous, and keep the rows' axes with size 1 if they do not vary."""

    program: RowProgram
    numbers: tuple[int, ...]  # as the bits of float32s
    whole: Shape
    axes: tuple[int, ...]
    inputs: tuple[Layout, ...]

    @made_once
    def outputs(self) -> tuple[tuple[Shape, DType], ...]:
        kept = kept_shape(self.whole, self.axes)
        return tuple(
            (self.whole if self.program.varies(term) else kept, dtype)
            for term, dtype in self.program.outputs
        )

    @property
    def shape(self) -> Shape:
        return self.outputs[0][0]

    @property
    def dtype(self) -> DType:
        return self.outputs[0][1]

    @property
    def further(self) -> tuple[tuple[Shape, DType], ...]:
        return self.outputs[1:]

    @property
    def length(self) -> int:
        return math.prod(self.whole[k] for k in self.axes)

    @property
    def rows(self) -> int:
        return math.prod(self.whole) // self.length

    @made_once
    def along(self) -> tuple[Line, ...]:
        """A row's axes, fastest first, with the strides of the inputs and then of the outputs."""
        return self._lines(sorted(self.axes))

    @made_once
    def across(self) -> tuple[Line, ...]:
        return self._lines([k for k in range(len(self.whole)) if k not in self.axes])

    def _lines(self, axes: Sequence[int]) -> tuple[Line, ...]:
        layouts: list[Layout | None] = [*self.inputs, *[None] * (MAX_INPUTS - len(self.inputs))]
        layouts += [(own, contiguous_strides(own, t.size), t) for own, t in self.outputs]
        layouts += [None] * (ARRAYS - len(layouts))
        strides = list(zip(*(broadcast_strides(x, self.whole) for x in layouts), strict=True))
        lines = [Line(self.whole[k], strides[k]) for k in reversed(axes) if self.whole[k] != 1]
        return joined(lines) or (Line(1, (0,) * ARRAYS),)


def kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple([1 if k in axes else extent for k, extent in enumerate(shape)])
