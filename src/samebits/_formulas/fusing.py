"""Runs a formula as one GPU kernel, with the bits of its separate steps."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits import _arrays
from samebits._arrays.fingerprint import fingerprint
from samebits._core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, DType, resolve, scalar_bits
from samebits._core.errors import DeviceError
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._formulas.namespace import PLAIN, RECORDED, Formula, Steps, Value, run
from samebits._plans import CPU, Backend, Job
from samebits._plans.work.fusion import Fusion, lines_of
from samebits._primitives.fitting import convert, widened
from samebits._primitives.operands import PYTHON_NUMBERS
from samebits._primitives.record import is_recorded
from samebits._primitives.shapes import broadcast_shape

_NARROW = (FLOAT32, BFLOAT16, FLOAT16)
_SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


class _Writer(Steps):
    """Writes the steps in C++, for _kernels/cuda/formula.cu. A value is the name of a variable."""

    def __init__(self) -> None:
        self.steps: dict[str, str] = {}  # the names of expressions

    def _named(self, pattern: str, *operands: Any) -> str:
        terms = (x if isinstance(x, str) else self.beside(x, x) for x in operands)
        return self.steps.setdefault(pattern.format(*terms), f"t{len(self.steps)}")

    def __getattribute__(self, name: str) -> Any:
        if name in ("steps", "_named", "beside", "compare", "is_float64"):
            return object.__getattribute__(self, name)
        signs = {"negative": "-{}", "negated": "!{}", "both": "{}&&{}", "either": "{}||{}"}
        return lambda *operands: self._named(
            signs.get(name) or f"f.{name}({','.join(['{}'] * len(operands))})", *operands
        )

    def compare(self, relation: Callable[[Any, Any], Any], x: Any, y: Any) -> str:
        return self._named(f"{{}}{_SIGNS[relation.__name__]}{{}}", x, y)

    def beside(self, number: float, x: Any) -> str:
        return f"f.constant({scalar_bits(number, FLOAT32):#x})"

    def is_float64(self, x: Any) -> bool:
        return False


_traced: dict[str, tuple[Formula, tuple[bool, ...]]] = {}  # by expression, for its trial


@functools.cache
def expression_of(formula: Formula, present: tuple[bool, ...]) -> str:
    """The formula in C++, for operands that are `present` or else None."""
    writer = _Writer()
    terms = (Value(f"x[{k}]", writer) for k in range(len(present)))
    result = formula(*(next(terms) if given else None for given in present)).raw
    steps = "".join(f"const auto {name}={step};" for step, name in writer.steps.items())
    expression = f"[&]{{{steps}return {result};}}()"
    _traced[expression] = formula, present
    return expression


def fused(formula: Formula, *operands: Any, dtype: Any = None) -> Any:
    """The formula in the working type, then rounded to `dtype` if one is given.

    The first operand is an array. The others are arrays on its device, numbers or None.
    """
    given = [operand for operand in operands if operand is not None]
    steps = RECORDED if any(map(is_recorded, given)) else PLAIN
    if steps is PLAIN:
        lead = _arrays.describe(given[0])
        if lead.backend is not CPU and lead.library.takes_immediates:
            views = [lead, *(_view_of(operand, lead) for operand in given[1:])]
            job = all(view.backend is lead.backend for view in views) and _plan(
                lead.backend,
                expression_of(formula, tuple([operand is not None for operand in operands])),
                FLOAT32 if dtype is None else resolve(dtype),
                *[(view.layout, view.array is None) for view in views],
            )
            if job:
                return lead.library.run(job, lead, views)
    result = run(steps, formula, *map(widened, operands))
    return result if dtype is None else convert(result, dtype)


def _view_of(operand: Any, lead: _arrays.View) -> _arrays.View:
    if type(operand) not in PYTHON_NUMBERS:
        return _arrays.describe(operand)
    bits = scalar_bits(operand, FLOAT32)
    return _arrays.View(None, bits, ((), (), FLOAT32), lead.library, lead.backend)


@cached_plan
def _plan(
    backend: Backend, expression: str, dtype: DType, *operands: tuple[Layout, bool]
) -> Job | None:
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    if dtype not in _NARROW or not set(types) <= {*_NARROW, BOOL}:
        return None
    # The kernel reads a boolean only as a condition.
    if any(own is BOOL and f"where(x[{k}]," not in expression for k, own in enumerate(types)):
        return None
    shape = broadcast_shape("a layer", *(layout[0] for layout in layouts))
    work = Fusion(shape, dtype, expression, types, immediate, lines_of(shape, layouts))
    return backend.fuse(work) if work.fits else None


def check_fusion(expression: str, place: Callable[[Any], Any]) -> None:
    """Try a freshly compiled formula against its separate steps on the CPU."""
    formula, present = _traced[expression]
    words = np.arange(1, 1 + 600 * len(present), dtype=np.uint32) * np.uint32(0x9E3779B1)
    moderate = words & np.uint32(0x83FFFFFF) | np.uint32(0x3C000000)
    rows = np.where(words % 5 == 0, words, moderate).view(np.float32).reshape(-1, 2, 300)
    rows[:, 0, :6] = 0, -0.0, np.inf, -np.inf, np.nan, 2.0**-140
    operands: list[Any] = [row if given else None for row, given in zip(rows, present, strict=True)]
    for k, position in enumerate(np.flatnonzero(present)):
        if f"where(x[{k}]," in expression:
            operands[position] = np.signbit(rows[position])
    placed = [None if operand is None else place(operand) for operand in operands]
    for dtype in _NARROW:
        on_cpu, on_gpu = (fused(formula, *arrays, dtype=dtype) for arrays in (operands, placed))
        if fingerprint(on_cpu) != fingerprint(on_gpu):
            raise DeviceError(
                f"The kernel for {formula!r} is refused, because its {dtype} results differ "
                "from the CPU's. The compiler, driver or hardware may be at fault. Try another "
                "version of NVRTC, and report the output of `samebits selftest`."
            )
