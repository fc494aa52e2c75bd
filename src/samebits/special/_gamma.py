"""The gamma function and its relatives, and the zeta functions."""

from typing import Any

from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import resolve
from samebits._primitives import add, multiply, widened
from samebits._primitives.registry import Gradients
from samebits.special._evaluation import chained, evaluate, missing, special, with_slope


def _gammaln_slope(x: Any) -> Any:
    return digamma(x)


@with_slope(_gammaln_slope)
def gammaln(x: ArrayLike, *, dtype: Any = None) -> Any:
    """log |gamma(x)|. It is +inf at the poles, and keeps its digits near 1 and 2."""
    return evaluate("gammaln", x, dtype=dtype)


def _gamma_slope(x: Any) -> Any:
    return multiply(gamma(x), digamma(x))


@with_slope(_gamma_slope)
def gamma(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The gamma function. It is infinite at zero, with its sign, and NaN at the other poles.

    >>> float(gamma(21))
    2.43290200817664e+18
    """
    return evaluate("gamma", x, dtype=dtype)


def _digamma_slope(x: Any) -> Any:
    return polygamma(1, x)


@with_slope(_digamma_slope)
def digamma(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The derivative of gammaln. It is -inf at +0, +inf at -0, and NaN at the other poles."""
    return evaluate("digamma", x, dtype=dtype)


def _next(n: Any, like: Array) -> Any:
    return n + 1 if isinstance(n, int | float) else add(n, 1, dtype=like.dtype)


def _polygamma_derivative(g: Array, n: Any, x: Any) -> Gradients:
    slope = chained(g, lambda g, n, x: polygamma(_next(n, g), x), g, n, x)
    return {"n": missing("polygamma(n, x)", "n"), "x": slope}


@special(_polygamma_derivative)
def polygamma(n: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """The nth derivative of digamma. It is NaN unless n is one of 0, 1, 2, ..."""
    if isinstance(n, int) and n > 256 and (wide := widened(x)) is not x:  # 16 bits may not hold n
        x, dtype = wide, resolve(dtype or x.dtype)
    return evaluate("polygamma", n, x, dtype=dtype)


def _zeta_derivative(g: Array, x: Any, q: Any) -> Gradients:
    slope = chained(g, lambda g, x, q: -multiply(zeta(_next(x, g), q), x), g, x, q)
    return {"x": missing("zeta(x, q)", "x"), "q": slope}


@special(_zeta_derivative)
def zeta(x: ArrayLike, q: ArrayLike | None = None, *, dtype: Any = None) -> Any:
    """Riemann's zeta function of any real x; or with q, Hurwitz's sum of (k + q)^-x over k >= 0.

    Hurwitz's needs x > 1, and an integer x if q < 0. Otherwise it is NaN, or +inf at a pole.
    """
    if q is None:
        return evaluate("zeta", x, dtype=dtype)
    return evaluate("zeta", x, q, dtype=dtype, kernel="hurwitz_zeta")
