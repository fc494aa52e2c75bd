"""Grids for arithmetic, elementary functions and formulas of them."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

from samebits._core.dtypes import BOOL, FLOAT32, FLOAT64
from samebits._core.layout import Axis, ceil_div
from samebits._core.schema import Struct, constant, constants
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import pack_macros
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.plan_transposes import TransposePlanner
from samebits._plans.cuda.planner import BLOCK, WARP, element_of
from samebits._plans.work.complex import COMPLEX, ComplexElementwise
from samebits._plans.work.elementwise import Absolute, Elementwise
from samebits._plans.work.evaluation import Evaluation
from samebits._plans.work.fusion import Fusion, Line, Term

W = TypeVar("W", Elementwise, Evaluation)

COMPLEX_SHARE = constant("cuda/complex.cu", "kShare")
ELEMENTS_PER_BLOCK = constant("cuda/elementwise.cu", "kShare") * BLOCK
FORMULA_SHARE, MAX_FORMULA_RANK = constants("cuda/formula.cu", "kShare", "kMaxRank")
MAX_FORMULA_ELEMENTS = 2**30  # the kernel numbers its threads and columns in 32 bits
_READ_CONDITIONS = ("where", "both", "either", "negated")


class FunctionPlanner(TransposePlanner):
    def elementwise(self, work: Elementwise) -> Job:
        if isinstance(work, ComplexElementwise):
            element = element_of(*(dtype.part for dtype in (work.dtype, *work.operand_types)))
            parameters = work.pack(COMPLEX(forced=self._forced))
            module = Module("complex", element)
            if element == "float32" and len(work.axes) == 1 and len(work.operand_types) == 2:
                return self._each(work, module, "complex_along_line", parameters, COMPLEX_SHARE)
            return self._each(work, module, "complex_elementwise", parameters)
        if isinstance(work, Absolute):
            return self._each(work, Module("absolute"), "absolute", work.pack())
        return self._broadcast(work, self._launch_arithmetic)

    def evaluate(self, work: Evaluation) -> Job:
        return self._broadcast(work, self._launch_function)

    def fuse(self, work: Fusion) -> Job | None:
        def launch(lines: tuple[Line, ...]) -> Job:
            straight = dataclasses.replace(work, lines=lines)
            if is_wide:
                return self._launch_wide_formula(straight)
            return self.launch_formula(straight, work.trace.expression)

        is_wide = work.trace.working_type is FLOAT64
        if not (_fits_wide(work) if is_wide else _fits(work)):
            return None
        return self._after_transposes(work, work.operand_types, work.lines, launch)

    def _broadcast(self, work: W, launch: Callable[[W], Job]) -> Job:
        def along(lines: tuple[Line, ...]) -> Job:
            axes = tuple([Axis(extent, *strides) for extent, strides in lines])
            return launch(dataclasses.replace(work, axes=axes))

        if work.count == 0:
            return self._job(work, [])
        lines = tuple([Line(axis.extent, axis[1:]) for axis in work.axes])
        return self._after_transposes(work, work.operand_types, lines, along)

    def _each(
        self, work: Elementwise, module: Module, name: str, parameters: bytes, share: int = 1
    ) -> Job:
        """A thread for each `share` elements."""
        if work.count == 0:
            return self._job(work, [])
        kernel, grid = self.modules.function(module, name), ceil_div(work.count, share * BLOCK)
        return self._job(work, [Launch(kernel, grid, BLOCK, parameters)])

    def _launch_arithmetic(self, work: Elementwise) -> Job:
        module = Module("elementwise", element_of(work.dtype, *work.operand_types))
        kernel = self.modules.function(module, "elementwise")
        grid = ceil_div(work.count, ELEMENTS_PER_BLOCK)
        return self._job(work, [Launch(kernel, grid, BLOCK, work.pack())])

    def _launch_function(self, work: Evaluation) -> Job:
        name = "evaluate_function" if work.dtype.is_float else "raise_integers"
        kernel = self.modules.function(Module(work.family, element_of(work.dtype)), name)
        share = math.prod(pack_macros(work.dtype).values()) if work.dtype.is_float else 1
        grid = ceil_div(work.count, share * BLOCK)
        return self._job(work, [Launch(kernel, grid, BLOCK, work.pack(forced=self._forced))])

    def launch_formula(self, work: Fusion, expression: str) -> Job:
        extent = work.lines[0].extent
        lanes = min(1 << (ceil_div(extent, FORMULA_SHARE) - 1).bit_length(), WARP)
        teams_per_line = ceil_div(extent, lanes * FORMULA_SHARE)
        teams = teams_per_line * math.prod(line.extent for line in work.lines[1:])
        kernel = self.modules.function(Module("formula", formula=expression), "formula")
        parameters = Struct("cuda/formula.cu", "Fusion").pack(
            type=work.dtype.code,
            operand_type=[dtype.code for dtype in work.operand_types],
            immediates=work.immediates,
            forced=self._forced,
            lanes=lanes,
            teams_per_line=teams_per_line,
            teams=teams,
            rank=len(work.lines),
            lines=[{"extent": line.extent, "strides": line.strides} for line in work.lines],
        )
        return self._job(work, [Launch(kernel, ceil_div(teams * lanes, BLOCK), BLOCK, parameters)])

    def _launch_wide_formula(self, work: Fusion) -> Job:
        module = Module("wide_formula", formula=work.trace.expression)
        kernel, count = self.modules.function(module, "wide_formula"), math.prod(work.shape)
        parameters = Struct("cuda/wide_formula.cu", "WideFusion").pack(
            type=work.dtype.code,
            immediates=work.immediates,
            forced=self._forced,
            count=count,
            rank=len(work.lines),
            lines=[{"extent": line.extent, "strides": line.strides} for line in work.lines],
        )
        return self._job(work, [Launch(kernel, ceil_div(count, BLOCK), BLOCK, parameters)])


def _has_grid(work: Fusion) -> bool:
    return len(work.lines) <= MAX_FORMULA_RANK and 0 < math.prod(work.shape) <= MAX_FORMULA_ELEMENTS


def _fits_wide(work: Fusion) -> bool:
    """That kernel reads only float64, and stores every NaN as the usual one."""
    return (
        set(work.operand_types) == {FLOAT64} and not work.trace.passes_on_nans and _has_grid(work)
    )


def _fits(work: Fusion) -> bool:
    """The kernel works in float32, reads a boolean only as a condition, and stores every NaN as the
    usual one, as a change of type does.
    """
    conditions = [k for k, dtype in enumerate(work.operand_types) if dtype is BOOL]
    steps = [step for step in work.trace.steps if step.name not in _READ_CONDITIONS]
    numbers = {term for step in steps for term in step.terms}
    return (
        work.dtype is not FLOAT64
        and not (work.trace.passes_on_nans and work.dtype is FLOAT32)
        and all(f"where(x[{k}]," in work.trace.expression for k in conditions)
        and not any(Term("operand", k) in numbers for k in conditions)
        and _has_grid(work)
    )
