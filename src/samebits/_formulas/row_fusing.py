"""Runs a formula along rows as one kernel on a GPU, with the bits of its separate steps."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import View, describe
from samebits._arrays.fingerprint import fingerprint
from samebits._core.dtypes import FLOAT32, scalar_bits
from samebits._core.errors import DeviceError
from samebits._core.settings import cached_plan
from samebits._formulas.row_tracing import NARROW, RowTracer
from samebits._formulas.rows import STEPWISE, Axes, RowFormula
from samebits._formulas.tracing import Untraceable
from samebits._plans import CPU, Backend, Job
from samebits._plans.cuda.plan_row_formulas import PROGRAMS
from samebits._plans.work import row_formula
from samebits._plans.work.fusion import Term
from samebits._plans.work.row_formula import REDUCTIONS, RowProgram
from samebits._primitives.operands import PYTHON_NUMBERS
from samebits._primitives.record import is_recorded


class _Launch(NamedTuple):
    job: Job
    arrays: tuple[int, ...]  # which of the formula's it reads
    results: tuple[int, ...]  # and which it gives


class _Plan(NamedTuple):
    launches: list[_Launch]
    deferred: list[bool]  # for each result, whether it is given as a function


def by_rows(formula: RowFormula, *operands: Any, **settings: Any) -> tuple[Any, ...]:
    """formula(steps, *operands, **settings), as _formulas/rows.py describes it.

    The operands are arrays on one device, numbers or None, and the first is an array. The settings
    must be hashable.
    """
    views: list[View] = []
    facts = []
    for operand in operands:
        if operand is None or type(operand) in PYTHON_NUMBERS:
            facts.append(operand)
            continue
        if is_recorded(operand):
            break
        views.append(view := describe(operand))
        is_apart = view.library is not views[0].library or view.backend is not views[0].backend
        if is_apart or view.backend is CPU or not view.library.takes_immediates:
            break
        facts.append(view.layout)
    else:
        if plan := _plan(views[0].backend, formula, *facts, **settings):
            return _results(plan, views)
    return formula(STEPWISE, *operands, **settings)


def _results(plan: _Plan, views: list[View]) -> tuple[Any, ...]:
    found: dict[int, Any] = {}

    def result(k: int) -> Any:
        for job, arrays, results in plan.launches:
            if k in results and k not in found:
                outputs = views[0].library.run_all(job, views[0], [views[j] for j in arrays])
                found.update(zip(results, outputs, strict=True))
        return found.get(k)

    return tuple(
        [functools.partial(result, k) if x else result(k) for k, x in enumerate(plan.deferred)]
    )


@cached_plan
def _plan(backend: Backend, formula: RowFormula, *facts: Any, **settings: Any) -> _Plan | None:
    """A fact is an array's layout, a number or None."""
    layouts = [fact for fact in facts if type(fact) is tuple]
    if any(layout[2] not in NARROW for layout in layouts):
        return None
    tracer = RowTracer(layouts)
    arrays = iter(tracer.arrays)
    try:
        results = formula(
            tracer, *[next(arrays) if type(x) is tuple else x for x in facts], **settings
        )
        kernels = tracer.kernels([x() if callable(x) else x for x in results])
    except Untraceable:
        return None
    launches = []
    for work, read, given in kernels:
        if not (job := backend.fuse_rows(work)):
            return None
        launches.append(_Launch(job, read, given))
    return _Plan(launches, [*map(callable, results)])


def _step_by_step(
    program: RowProgram, numbers: Sequence[float], arrays: Sequence[Any], axes: Axes
) -> list[Any]:
    known = {Term("operand", k): STEPWISE.widened(x) for k, x in enumerate(arrays)}
    known |= {Term("constant", k): x for k, x in enumerate(numbers)}
    for k, (name, terms, dtype) in enumerate(program.steps):
        options = [] if name not in REDUCTIONS else [axes] if dtype is FLOAT32 else [axes, dtype]
        known[Term("step", k)] = getattr(STEPWISE, name)(*map(known.get, terms), *options)
    return [STEPWISE.rounded(known[term], dtype) for term, dtype in program.outputs]


def _trial_arrays(program: RowProgram, runs: int, rows: int, length: int) -> list[Any]:
    """The first row cancels so far that only the exact route serves, and the second is constant."""
    count = len(program.input_types) * runs * rows * length
    words = np.arange(1, 1 + count, dtype=np.uint32) * np.uint32(0x9E3779B1)
    values = (words & np.uint32(0x81FFFFFF) | np.uint32(0x3E000000)).view(np.float32)
    values = values.reshape(-1, runs, rows, length)
    values[:, :, 0], values[:, :, 1] = 0, 0.1
    values[0, 0, 0, :5] = 2.0**100, 1, 2.0**-100, -1, -(2.0**100)
    values[0, 0, 3:5, 1] = np.array([np.inf, np.nan])[: max(rows - 3, 0)]
    with np.errstate(all="ignore"):
        return [
            (x if varies else np.abs(x[:1, :, :1]) + 1).astype(dtype.numpy)
            for x, varies, dtype in zip(values, program.varying, program.input_types, strict=True)
        ]


def check_row_formula(text: str, place: Callable[[Any], Any]) -> None:
    """Try a freshly compiled program against its separate steps on the CPU."""
    program, is_nested = PROGRAMS[text]
    numbers, axes = [0.375 + k for k in range(program.numbers)], (0, 2)
    bits = tuple([scalar_bits(x, FLOAT32) for x in numbers])
    for rows, length in ((11, 21), (3, 2100)):  # rows that share a warp, and rows that are split
        whole = (1 + is_nested, rows, length)
        arrays = _trial_arrays(program, *whole)
        views = [describe(place(x)) for x in arrays]
        work = row_formula.RowFormula(program, bits, whole, axes, tuple([x.layout for x in views]))
        job = views[0].backend.fuse_rows(work)
        computed = job and views[0].library.run_all(job, views[0], views)
        if fingerprint(computed) != fingerprint(_step_by_step(program, numbers, arrays, axes)):
            steps = ", ".join(step.name for step in program.steps)
            raise DeviceError(
                f"The kernel for the steps {steps} is refused, because its results differ from the "
                "CPU's. The compiler, driver or hardware may be at fault. Try another version of "
                "NVRTC, and report the output of `samebits selftest`."
            )
