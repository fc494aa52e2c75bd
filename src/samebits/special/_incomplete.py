"""The regularised incomplete gamma and beta functions, with the densities that are their slopes."""

from typing import Any

from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._primitives import add, divide, log, log1p, multiply, subtract, widened
from samebits._primitives.registry import Gradients
from samebits.special._evaluation import chained, evaluate, missing, special
from samebits.special._gamma import digamma


def _beside(g: Array, *operands: Any) -> list[Any]:
    """As arrays of the working type, for steps that may meet no other array."""
    zero = moves_of(g).zeros((), widened(g))
    return [subtract(x, zero, dtype=zero.dtype) for x in operands]


def _density_by_shape(a: Any, x: Any) -> Any:
    return multiply(gamma_density(a, x), subtract(log(x), digamma(a)))


def _gamma_density_derivative(g: Array, a: Any, x: Any) -> Gradients:
    def by_place(a: Any, x: Any) -> Any:
        return multiply(gamma_density(a, x), divide(subtract(subtract(a, x), 1), x))

    a, x = _beside(g, a, x)
    return {"a": chained(g, _density_by_shape, a, x), "x": chained(g, by_place, a, x)}


@special(_gamma_density_derivative, __name__)
def gamma_density(a: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    return evaluate("gamma_density", a, x, dtype=dtype)


def _slope_derivative(g: Array, a: Any, x: Any) -> Gradients:
    return {
        "a": missing("The derivative of gammainc(a, x) in a", "a"),
        "x": chained(g, _density_by_shape, *_beside(g, a, x)),
    }


@special(_slope_derivative, __name__)
def gammainc_slope(a: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """The derivative of gammainc in a."""
    return evaluate("gammainc_slope", a, x, dtype=dtype)


def _gammainc_derivative(g: Array, a: Any, x: Any) -> Gradients:
    return {"a": chained(g, gammainc_slope, a, x), "x": chained(g, gamma_density, a, x)}


@special(_gammainc_derivative)
def gammainc(a: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """P(a, x): the probability that a gamma variate of shape a lies below x.

    It is NaN if a or x is negative, and if both are zero or both infinite.
    """
    return evaluate("gammainc", a, x, dtype=dtype)


@special(lambda g, a, x: _gammainc_derivative(-g, a, x))
def gammaincc(a: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """1 - gammainc(a, x), with its digits in the tail."""
    return evaluate("gammaincc", a, x, dtype=dtype)


def _beta_density_derivative(g: Array, a: Any, b: Any, x: Any) -> Gradients:
    a, b, x = _beside(g, a, b, x)
    weight = multiply(widened(g), beta_density(a, b, x))

    def by_shape(own: Any, logarithm: Any) -> Any:
        return multiply(weight, add(logarithm, subtract(digamma(add(a, b)), digamma(own))))

    def by_place() -> Any:
        left, right = divide(subtract(a, 1), x), divide(subtract(b, 1), subtract(1, x))
        return multiply(weight, subtract(left, right))

    return {"a": lambda: by_shape(a, log(x)), "b": lambda: by_shape(b, log1p(-x)), "x": by_place}


@special(_beta_density_derivative, __name__)
def beta_density(a: ArrayLike, b: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    return evaluate("beta_density", a, b, x, dtype=dtype)


def _betainc_derivative(g: Array, a: Any, b: Any, x: Any) -> Gradients:
    shapes = {name: missing("betainc(a, b, x)", name) for name in "ab"}
    return {**shapes, "x": chained(g, beta_density, a, b, x)}


@special(_betainc_derivative)
def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """The probability that a beta variate of shapes a and b lies below x.

    It is NaN if a or b is negative, if both are zero or both infinite, and for x outside [0, 1].
    """
    return evaluate("betainc", a, b, x, dtype=dtype)
