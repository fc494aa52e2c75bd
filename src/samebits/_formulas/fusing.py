"""Runs a formula as one kernel, with the bits of its separate steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import View, describe
from samebits._arrays.fingerprint import fingerprint
from samebits._core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    resolve,
    scalar_bits,
    working_type,
)
from samebits._core.errors import DeviceError
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._formulas.namespace import PLAIN, RECORDED, Formula, Steps, run
from samebits._formulas.tracing import Kind, Known, trace_of
from samebits._plans import CPU, Backend, Job
from samebits._plans.work.fusion import MAX_OPERANDS, Fusion, lines_of
from samebits._primitives.fitting import convert, widened
from samebits._primitives.operands import PYTHON_NUMBERS
from samebits._primitives.record import is_recorded
from samebits._primitives.shapes import broadcast_shape

# For a GPU's trial of an expression: its formula, and which of the operands are not None.
_traced: dict[str, tuple[Formula, tuple[bool, ...]]] = {}


class _Fused(NamedTuple):
    job: Job
    number_layout: Layout


def fused(formula: Formula, *operands: Any, dtype: Any = None) -> Any:
    """The formula in the working type, then rounded to `dtype` if one is given.

    The operands are arrays on one device, numbers or None. A formula is traced once and
    remembered, so it should be a function that lasts, and depend on its operands alone. Numbers
    cost least where they only meet arrays. A formula that computes with them alone, branches on
    them or has over five operands is traced for each set of their values, and fused only on a CPU.
    """
    if launch := launch_of(formula, operands, dtype):
        return launch[1].library.run(*launch)
    steps = RECORDED if any(map(is_recorded, operands)) else PLAIN
    return _step_by_step(steps, formula, operands, dtype)


def launch_of(
    formula: Formula, operands: Sequence[Any], dtype: Any
) -> tuple[Job, View, list[View]] | None:
    """What a library needs to run the formula as one kernel, if it can be one."""
    views: list[View] = []
    facts: list[Any] = []
    has_numbers = False
    for operand in operands:
        if operand is None:
            facts.append(None)
        elif type(operand) in PYTHON_NUMBERS:
            facts.append(Kind.NUMBER)
            has_numbers = True
        elif is_recorded(operand):
            return None
        else:
            views.append(view := describe(operand))
            facts.append(view.layout)
    lead = views[0]
    library, backend = lead.library, lead.backend
    for view in views:
        if view.library is not library or view.backend is not backend:
            return None
    plan = _plan(backend, formula, dtype, *facts) if library.takes_immediates else None
    if plan and has_numbers:
        layout = plan.number_layout
        for k, operand in enumerate([x for x in operands if x is not None]):
            if type(operand) in PYTHON_NUMBERS:
                views.insert(
                    k, View(None, scalar_bits(operand, layout[2]), layout, library, backend)
                )
    elif not plan and backend is CPU:
        known = [
            Known(x, repr(x)) if fact is Kind.NUMBER else fact
            for x, fact in zip(operands, facts, strict=True)
        ]
        plan = _plan(backend, formula, dtype, *known)
    return (plan.job, lead, views) if plan else None


def _step_by_step(steps: Steps, formula: Formula, operands: Sequence[Any], dtype: Any) -> Any:
    result = run(steps, formula, *map(widened, operands))
    return result if dtype is None else convert(result, dtype)


@cached_plan
def _plan(backend: Backend, formula: Formula, dtype: Any, *facts: Any) -> _Fused | None:
    """A fact is an array's layout, Kind.NUMBER, a known number or None."""
    inputs = [fact for fact in facts if type(fact) is tuple or fact is Kind.NUMBER]
    types = {fact[2] for fact in inputs if type(fact) is tuple} - {BOOL}
    if len({*map(working_type, types)}) != 1 or len(inputs) > MAX_OPERANDS:
        return None
    working = working_type(next(iter(types)))
    result = working if dtype is None else resolve(dtype)
    if not all(own.is_float for own in (*types, result)):
        return None
    kinds = [
        (Kind.BOOLEANS if fact[2] is BOOL else Kind.FLOATS) if type(fact) is tuple else fact
        for fact in facts
    ]
    if not (trace := trace_of(formula, working, *kinds)):
        return None
    if backend is not CPU:
        _traced[trace.expression] = formula, tuple([fact is not None for fact in facts])
    # An operand that no step reads has no say in the shape, and passes for a number.
    number: Layout = ((), (), working)
    layouts = [
        fact if type(fact) is tuple and k in trace.operands else number
        for k, fact in enumerate(inputs)
    ]
    shape = broadcast_shape("a layer", *(layout[0] for layout in layouts))
    work = Fusion(
        shape,
        result,
        trace,
        tuple([layout[2] for layout in layouts]),
        tuple([layout is number for layout in layouts]),
        lines_of(shape, layouts),
    )
    return _Fused(job, number) if (job := backend.fuse(work)) else None


def check_fusion(expression: str, place: Callable[[Any], Any], *, is_wide: bool) -> None:
    """Try a freshly compiled formula against its separate steps on the CPU."""
    formula, present = _traced[expression]
    words = np.arange(1, 1 + 600 * len(present), dtype=np.uint32) * np.uint32(0x9E3779B1)
    moderate = words & np.uint32(0x83FFFFFF) | np.uint32(0x3C000000)
    rows: Any = np.where(words % 5 == 0, words, moderate).view(np.float32).reshape(-1, 2, 300)
    rows[:, 0, :6] = 0, -0.0, np.inf, -np.inf, np.nan, 2.0**-140
    if is_wide:  # every digit is in use
        with np.errstate(all="ignore"):
            rows = rows.astype(np.float64) * (1 + 2.0**-27 / 3)
    operands: list[Any] = [row if given else None for row, given in zip(rows, present, strict=True)]
    for k, position in enumerate(np.flatnonzero(present)):
        if f"where(x[{k}]," in expression:
            operands[position] = np.signbit(rows[position])
    placed = [None if operand is None else place(operand) for operand in operands]
    for dtype in (FLOAT64, FLOAT32) if is_wide else (FLOAT32, BFLOAT16, FLOAT16):
        if dtype is FLOAT32 and not launch_of(formula, placed, dtype):
            continue  # it passes on NaNs, so the kernel serves only the other types
        on_cpu = _step_by_step(PLAIN, formula, operands, dtype)
        if fingerprint(on_cpu) != fingerprint(fused(formula, *placed, dtype=dtype)):
            raise DeviceError(
                f"The kernel for {formula!r} is refused, because its {dtype} results differ "
                "from the CPU's. The compiler, driver or hardware may be at fault. Try another "
                "version of NVRTC, and report the output of `samebits selftest`."
            )
