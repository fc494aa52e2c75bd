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
from samebits.special._evaluation import evaluate, with_slope


def _bell(x: Any, rate: float) -> Any:
    return exp(multiply(multiply(x, rate), x))


def _erfinv_slope(x: Any) -> Any:
    return multiply(_bell(erfinv(x), 1), HALF_ROOT_PI)


@with_slope(_erfinv_slope)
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


@with_slope(_erfcx_curvature, __name__)
def erfcx_slope(x: ArrayLike, *, dtype: Any = None) -> Any:
    return evaluate("erfcx_slope", x, dtype=dtype)


@with_slope(erfcx_slope)
def erfcx(x: ArrayLike, *, dtype: Any = None) -> Any:
    """exp(x^2) erfc(x), which does not underflow for a large x."""
    return evaluate("erfcx", x, dtype=dtype)


def _ndtr_slope(x: Any) -> Any:
    return multiply(_bell(x, -0.5), OVER_ROOT_TWO_PI)


@with_slope(_ndtr_slope)
def ndtr(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The probability that a standard normal variate lies below x, with its digits in the tail."""
    return evaluate("ndtr", x, dtype=dtype)


def _log_ndtr_slope(x: Any) -> Any:
    return divide(2 * OVER_ROOT_TWO_PI, erfcx(multiply(x, -ROOT_HALF)))


@with_slope(_log_ndtr_slope)
def log_ndtr(x: ArrayLike, *, dtype: Any = None) -> Any:
    """log(ndtr(x)), with its digits in both tails."""
    return evaluate("log_ndtr", x, dtype=dtype)


def _ndtri_slope(x: Any) -> Any:
    return divide(_bell(ndtri(x), 0.5), OVER_ROOT_TWO_PI)


@with_slope(_ndtri_slope)
def ndtri(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The inverse of ndtr. It is -inf at 0, +inf at 1, and NaN beyond.

    >>> float(ndtri(0.975))
    1.9599639845400538
    """
    return evaluate("ndtri", x, dtype=dtype)
