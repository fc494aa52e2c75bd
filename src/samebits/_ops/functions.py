"""Elementary functions, correctly rounded. docs/functions.md says what that rests on.

`dtype` names the type of the one rounding; operands are not cast to it first.
"""

from typing import Any

from samebits._core.dtypes import BOOL, INT8, DType, float_for, promote, resolve, result_type
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan, current
from samebits._ops.arithmetic import broadcast_axes, multiply
from samebits._ops.operands import gather_with_numbers
from samebits._plans import Backend, Job
from samebits._plans.work.evaluation import Evaluation, Function


def exp(x: Any, *, dtype: Any = None) -> Any:
    """e^x, correctly rounded.

    >>> float(exp(1.0))
    2.718281828459045
    """
    return _evaluate("exp", (x,), dtype)


def expm1(x: Any, *, dtype: Any = None) -> Any:
    """e^x - 1, correctly rounded, so with every digit near zero."""
    return _evaluate("expm1", (x,), dtype)


def log(x: Any, *, dtype: Any = None) -> Any:
    """The natural logarithm, correctly rounded. It is -inf at zero and NaN below."""
    return _evaluate("log", (x,), dtype)


def log1p(x: Any, *, dtype: Any = None) -> Any:
    """log(1 + x), correctly rounded, so with every digit near zero. It is NaN below -1."""
    return _evaluate("log1p", (x,), dtype)


def log2(x: Any, *, dtype: Any = None) -> Any:
    """The logarithm to base 2, correctly rounded. It is -inf at zero and NaN below."""
    return _evaluate("log2", (x,), dtype)


def sin(x: Any, *, dtype: Any = None) -> Any:
    """The sine of x radians, correctly rounded however large x is. It is NaN at infinity.

    >>> float(sin(1e22))
    -0.8522008497671888
    """
    return _evaluate("sin", (x,), dtype)


def cos(x: Any, *, dtype: Any = None) -> Any:
    """The cosine of x radians, correctly rounded however large x is. It is NaN at infinity."""
    return _evaluate("cos", (x,), dtype)


def tanh(x: Any, *, dtype: Any = None) -> Any:
    """The hyperbolic tangent, correctly rounded."""
    return _evaluate("tanh", (x,), dtype)


def sigmoid(x: Any, *, dtype: Any = None) -> Any:
    """1 / (1 + e^-x), correctly rounded: the formula as a whole is rounded once."""
    return _evaluate("sigmoid", (x,), dtype)


def erf(x: Any, *, dtype: Any = None) -> Any:
    """The error function, correctly rounded."""
    return _evaluate("erf", (x,), dtype)


def erfc(x: Any, *, dtype: Any = None) -> Any:
    """1 - erf(x), correctly rounded, so with every digit far into the tail."""
    return _evaluate("erfc", (x,), dtype)


def rsqrt(x: Any, *, dtype: Any = None) -> Any:
    """1 / sqrt(x) with a single rounding. It is NaN below zero, and -inf at -0."""
    return _evaluate("rsqrt", (x,), dtype)


def pow(x: Any, y: Any, *, dtype: Any = None) -> Any:
    """x^y, correctly rounded, with IEEE 754's special cases. The operands broadcast.

    It is NaN for a finite x < 0 unless y is an integer. Integer operands give an integer that
    wraps, unless `dtype` is a float type; negative exponents in an array then cut it toward zero.

    >>> float(pow(10.0, 23))  # an exact tie, which goes to even
    1e+23
    """
    return _evaluate("pow", (x, y), dtype)


def _evaluate(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    requested = None if dtype is None else resolve(dtype)
    real = requested is not None and requested.is_float
    lead, views = gather_with_numbers(name, operands, wide_integers=real)
    job = _plan(
        lead.backend,
        name,
        requested,
        lead.library.x64,
        *[(view.layout, view.array is None) for view in views],
    )
    if name == "pow" and type(y := operands[1]) in (int, float):
        if y == 2 and views[0].layout[2] is job.dtype and not current().force_exact:
            return multiply(operands[0], operands[0])  # the same bits, and no tie slows it
        if y < 0 and not job.dtype.is_float:
            raise ValueError(
                f"pow() of integers has an integer result, which the exponent {y} does not allow. "
                "Pass dtype=float, or write the exponent as a float."
            )
    return lead.library.run(job, lead, views)


@cached_plan
def _plan(
    backend: Backend, name: str, dtype: DType | None, x64: bool, *operands: tuple[Layout, bool]
) -> Job:
    function = Function[name.upper()]
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    natural = promote(*types)
    if function is not Function.POW:
        natural = float_for(natural)
    elif natural is BOOL:
        natural = INT8
    dtype = result_type(name, natural, dtype, x64)
    shape, axes = broadcast_axes(name, layouts, dtype)
    return backend.evaluate(Evaluation(shape, dtype, function, types, immediate, axes))
