"""Records a formula along rows as programs, one for each set of axes that it reduces along."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits._core.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType, resolve, scalar_bits
from samebits._core.layout import Layout, Shape
from samebits._formulas.namespace import Formula, Steps, run
from samebits._formulas.rows import Axes
from samebits._formulas.tracing import ARITHMETIC, Untraceable
from samebits._plans.work.fusion import Term
from samebits._plans.work.row_formula import (
    ARRAYS,
    MAX_INPUTS,
    MAX_NUMBERS,
    RowFormula,
    RowProgram,
    RowStep,
    kept_shape,
)
from samebits._primitives.fitting import spread_axes
from samebits._primitives.operands import PYTHON_NUMBERS
from samebits._primitives.shapes import broadcast_shape

NARROW = (FLOAT32, BFLOAT16, FLOAT16)


class Traced(NamedTuple):
    """Stands for an array."""

    term: Term
    shape: Shape
    dtype: DType = FLOAT32
    axes: Axes | None = None  # of the reductions that it depends on


class Kernel(NamedTuple):
    work: RowFormula
    arrays: tuple[int, ...]  # which of the formula's it reads
    results: tuple[int, ...]  # and which it gives


class RowTracer(Steps):
    """Has the methods of `RowSteps`."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._whole = broadcast_shape("a layer", *(layout[0] for layout in layouts))
        self._steps: dict[tuple[RowStep, Axes | None], int] = {}  # a repeated step is taken once
        self.arrays = [Traced(Term("operand", k), x[0], x[2]) for k, x in enumerate(layouts)]

    def __getattr__(self, name: str) -> Any:
        if name not in ARITHMETIC:
            raise Untraceable
        return functools.partial(self._elementwise, name)

    def negative(self, x: Traced) -> Traced:  # type: ignore[override]
        return self._elementwise("multiply", x, -1)

    def fused(self, formula: Formula, *operands: Any, dtype: Any = None) -> Traced:
        result = run(self, formula, *map(self.widened, operands))
        return result if dtype is None else self.rounded(result, dtype)

    def widened(self, x: Any) -> Any:
        is_array = type(x) is Traced and x.term.source == "operand"
        return x._replace(dtype=FLOAT32) if is_array else x

    def rounded(self, x: Traced, dtype: Any) -> Traced:
        """To a 16-bit type only as it is stored, so no step may read it."""
        if x.dtype is not FLOAT32 or x.term.source != "step":
            raise Untraceable
        return x._replace(dtype=_narrow(dtype))

    def largest(self, x: Traced, axes: Axes) -> Traced:
        return self._reduction("largest", (x,), axes)

    def sum(self, x: Traced, axes: Axes, dtype: Any = None) -> Traced:
        return self._reduction("sum", (x,), axes, dtype)

    def dot(self, x: Traced, y: Traced, axes: Axes, dtype: Any = None) -> Traced:
        return self._reduction("dot", (x, y), axes, dtype)

    def mean(self, x: Traced, axes: Axes, dtype: Any = None) -> Traced:
        return self._reduction("mean", (x,), axes, dtype)

    def var(self, x: Traced, axes: Axes) -> Traced:
        return self._reduction("var", (x,), axes)

    def dot_as(self, x: Traced, y: Traced, like: Traced) -> Traced:
        return self.dot(x, y, spread_axes(x.shape, like.shape), like.dtype)

    def sum_of(self, formula: Formula, x: Traced, y: Traced, axes: Axes) -> Traced:
        return self.sum(self.fused(formula, x, y), axes)

    def _elementwise(self, name: str, *operands: Any) -> Traced:
        arrays = [x for x in operands if type(x) not in PYTHON_NUMBERS]
        terms = [
            Term("constant", scalar_bits(x, FLOAT32)) if type(x) in PYTHON_NUMBERS else x.term
            for x in operands
        ]
        shape = broadcast_shape("a layer", *(x.shape for x in arrays))
        return self._record(RowStep(name, tuple(terms)), arrays, shape, None)

    def _reduction(
        self, name: str, operands: Sequence[Traced], axes: Axes, dtype: Any = None
    ) -> Traced:
        is_whole = all(x.shape == self._whole for x in operands) and 0 not in self._whole
        if not is_whole or math.prod(self._whole[k] for k in axes) == 1:
            raise Untraceable
        step = RowStep(name, tuple([x.term for x in operands]), _narrow(dtype or FLOAT32))
        arrays = [self.widened(x) for x in operands]
        return self._record(step, arrays, kept_shape(self._whole, axes), tuple(axes))

    def _record(
        self, step: RowStep, arrays: Sequence[Traced], shape: Shape, axes: Axes | None
    ) -> Traced:
        reduced = {axes, *(x.axes for x in arrays)} - {None}
        if len(reduced) > 1 or {x.dtype for x in arrays} != {FLOAT32}:
            raise Untraceable
        # The same reduction along other axes is another step.
        number = self._steps.setdefault((step, axes), len(self._steps))
        return Traced(Term("step", number), shape, step.dtype, next(iter(reduced), None))

    def kernels(self, results: Sequence[Traced | None]) -> list[Kernel]:
        groups: dict[Axes, list[int]] = {}
        for k, x in enumerate(results):
            if x is None:
                continue
            if x.axes is None or x.shape not in (self._whole, kept_shape(self._whole, x.axes)):
                raise Untraceable
            groups.setdefault(x.axes, []).append(k)
        return [
            Kernel(*self._work(axes, [x for k, x in enumerate(results) if x and k in own]), (*own,))
            for axes, own in groups.items()
        ]

    def _work(self, axes: Axes, results: list[Traced]) -> tuple[RowFormula, tuple[int, ...]]:
        steps = [step for step, _ in self._steps]
        needed = {x.term for x in results}
        for k in reversed(range(len(steps))):
            needed.update(steps[k].terms if Term("step", k) in needed else ())
        arrays, kept = (
            sorted(term.number for term in needed if term.source == source)
            for source in ("operand", "step")
        )
        # In the order of their use, so that their values never change the program.
        numbers = [*{t.number: 0 for k in kept for t in steps[k].terms if t.source == "constant"}]
        if len(arrays) > MAX_INPUTS or len(numbers) > MAX_NUMBERS:
            raise Untraceable
        if len(results) > ARRAYS - MAX_INPUTS:
            raise Untraceable
        places = {"operand": arrays, "step": kept, "constant": numbers}

        def renamed(term: Term) -> Term:
            return Term(term.source, places[term.source].index(term.number))

        layouts = tuple([self._layouts[k] for k in arrays])
        shapes = [(1,) * (len(self._whole) - len(x[0])) + x[0] for x in layouts]
        program = RowProgram(
            tuple([layout[2] for layout in layouts]),
            tuple([shape != kept_shape(shape, axes) for shape in shapes]),
            len(numbers),
            tuple([steps[k]._replace(terms=tuple(map(renamed, steps[k].terms))) for k in kept]),
            tuple([(renamed(x.term), x.dtype) for x in results]),
        )
        return RowFormula(program, tuple(numbers), self._whole, axes, layouts), tuple(arrays)


def _narrow(dtype: Any) -> DType:
    if (own := resolve(dtype)) not in NARROW:
        raise Untraceable
    return own
