"""Relatives of the error function, and the normal distribution."""

from typing import Any

from samebits._arrays import describe
from samebits._core.array import ArrayLike
from samebits._core.dtypes import promote, quotient_type, resolve, result_type, working_type
from samebits._formulas.activations import OVER_ROOT_TWO_PI, ROOT_HALF
from samebits._formulas.erfinv import HALF_ROOT_PI, inverse_erf
from samebits._formulas.fusing import fused
from samebits._formulas.operands import as_arrays
from samebits._primitives import divide, exp, fma, multiply, plain
from samebits.special._evaluation import chained, evaluate, special


def _bell(x: Any, rate: float) -> Any:
    return exp(multiply(multiply(x, rate), x))


@special(lambda g, x: {"x": chained(g, lambda x: multiply(_bell(erfinv(x), 1), HALF_ROOT_PI), x)})
def erfinv(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The inverse of erf. It is infinite at -1 and 1, and NaN beyond."""
    (x,) = as_arrays("erfinv", x)
    view, asked = describe(x), None if dtype is None else resolve(dtype)
    own = result_type("erfinv", quotient_type(view.dtype), None, view.library.x64)
    result = result_type("erfinv", own, asked, view.library.x64)
    working = working_type(promote(own, result))
    if not view.dtype.is_float or working_type(own) is not working:
        x = plain.astype(x, working)
    return fused(inverse_erf, x, dtype=result)


def _erfcx_curvature(x: Any) -> Any:
    return multiply(fma(x, erfcx_slope(x), erfcx(x)), 2)


@special(lambda g, x: {"x": chained(g, _erfcx_curvature, x)}, __name__)
def erfcx_slope(x: ArrayLike, *, dtype: Any = None) -> Any:
    return evaluate("erfcx_slope", x, dtype=dtype)


@special(lambda g, x: {"x": chained(g, erfcx_slope, x)})
def erfcx(x: ArrayLike, *, dtype: Any = None) -> Any:
    """exp(x^2) erfc(x), which does not underflow for a large x."""
    return evaluate("erfcx", x, dtype=dtype)


@special(lambda g, x: {"x": chained(g, lambda x: multiply(_bell(x, -0.5), OVER_ROOT_TWO_PI), x)})
def ndtr(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The probability that a standard normal variate lies below x, with its digits in the tail."""
    return evaluate("ndtr", x, dtype=dtype)


def _log_ndtr_slope(x: Any) -> Any:
    return divide(2 * OVER_ROOT_TWO_PI, erfcx(multiply(x, -ROOT_HALF)))


@special(lambda g, x: {"x": chained(g, _log_ndtr_slope, x)})
def log_ndtr(x: ArrayLike, *, dtype: Any = None) -> Any:
    """log(ndtr(x)), with its digits in both tails."""
    return evaluate("log_ndtr", x, dtype=dtype)


@special(
    lambda g, x: {"x": chained(g, lambda x: divide(_bell(ndtri(x), 0.5), OVER_ROOT_TWO_PI), x)}
)
def ndtri(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The inverse of ndtr. It is -inf at 0, +inf at 1, and NaN beyond.

    >>> float(ndtri(0.975))
    1.9599639845400538
    """
    return evaluate("ndtri", x, dtype=dtype)
