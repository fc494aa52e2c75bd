"""Elementary functions, correctly rounded. docs/functions.md says what that rests on.

Each has a header of its name in _kernels. A slope takes g, the gradient of the result, and x, both
in the working type, and gives the gradient of x.
"""

from collections.abc import Callable
from typing import Any, Protocol

from samebits._arrays.moves import is_zero, moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import resolve
from samebits._primitives import batching
from samebits._primitives.arithmetic import add, divide, multiply, subtract
from samebits._primitives.elementwise import evaluate, power
from samebits._primitives.fitting import convert, widened
from samebits._primitives.record import primitive
from samebits._primitives.registry import Curve, Gradients, curves

LN_2 = float.fromhex("0x1.62e42fefa39efp-1")
TWO_OVER_ROOT_PI = float.fromhex("0x1.20dd750429b6dp+0")


class Unary(Protocol):
    def __call__(self, x: ArrayLike, *, dtype: Any = None) -> Any: ...


def _function(name: str, text: str, slope: Callable[[Array, Array], Array], curve: Curve) -> Unary:
    def function(x: ArrayLike, *, dtype: Any = None) -> Any:
        return evaluate(name, (x,), dtype)

    def derivative(g: Array, x: Array) -> Gradients:
        return {"x": lambda: slope(widened(g), widened(x))}

    function.__name__, function.__qualname__, function.__doc__ = name, name, text
    return primitive(derivative, batching.elementwise, curve)(function)


def _sigmoid_slope(x: Array) -> Any:
    """With no 1 - y, which would lose every digit in the tails."""
    return multiply(sigmoid(x), sigmoid(-x))


def _bell(g: Array, x: Array) -> Any:
    return multiply(g, multiply(exp(-multiply(x, x)), TWO_OVER_ROOT_PI))


exp: Unary = _function(
    "exp",
    "e^x, correctly rounded.",
    lambda g, x: multiply(g, exp(x)),
    Curve(stock_ulps=8, rounds_argument=True),
)
expm1: Unary = _function(
    "expm1",
    "e^x - 1, correctly rounded, so with every digit near zero.",
    lambda g, x: multiply(g, exp(x)),
    Curve(stock_ulps=8, rounds_argument=True),
)
log: Unary = _function(
    "log",
    "The natural logarithm, correctly rounded. It is -inf at zero and NaN below.",
    lambda g, x: divide(g, x),
    Curve(stock_ulps=4, least=0),
)
log1p: Unary = _function(
    "log1p",
    "log(1 + x), correctly rounded, so with every digit near zero. It is NaN below -1.",
    lambda g, x: divide(g, add(x, 1)),
    Curve(stock_ulps=4, least=-1),
)
log2: Unary = _function(
    "log2",
    "The logarithm to base 2, correctly rounded. It is -inf at zero and NaN below.",
    lambda g, x: divide(g, multiply(x, LN_2)),
    Curve(stock_ulps=4, least=0),
)
sin: Unary = _function(
    "sin",
    "The sine of x radians, correctly rounded however large x is. It is NaN at infinity.",
    lambda g, x: multiply(g, cos(x)),
    Curve(stock_ulps=4, steepest=1),
)
cos: Unary = _function(
    "cos",
    "The cosine of x radians, correctly rounded however large x is. It is NaN at infinity.",
    lambda g, x: multiply(g, -sin(x)),
    Curve(stock_ulps=4, steepest=1),
)
tanh: Unary = _function(
    "tanh",
    "The hyperbolic tangent, correctly rounded.",
    lambda g, x: multiply(g, multiply(_sigmoid_slope(add(x, x)), 4)),
    Curve(stock_ulps=8),
)
sigmoid: Unary = _function(
    "sigmoid",
    "1 / (1 + e^-x), correctly rounded: the formula as a whole is rounded once.",
    lambda g, x: multiply(g, _sigmoid_slope(x)),
    Curve(stock_ulps=8, rounds_argument=True, jax_name="logistic"),
)
erf: Unary = _function("erf", "The error function, correctly rounded.", _bell, Curve(stock_ulps=8))
erfc: Unary = _function(
    "erfc",
    "1 - erf(x), correctly rounded, so with every digit far into the tail.",
    lambda g, x: -_bell(g, x),
    Curve(stock_ulps=8, rounds_argument=True),
)
rsqrt: Unary = _function(
    "rsqrt",
    "1 / sqrt(x) with a single rounding. It is NaN below zero, and -inf at -0.",
    lambda g, x: multiply(g, divide(rsqrt(x), multiply(x, -2))),
    Curve(stock_ulps=4, least=0),
)


def _pow_derivative(g: Array, x: Any, y: Any) -> Gradients:
    g, x, y, where = widened(g), widened(x), widened(y), moves_of(g).xp.where
    if hasattr(y, "dtype") and not resolve(y.dtype).is_float:
        y = convert(y, g.dtype)

    def by_base() -> Any:
        if not hasattr(y, "dtype"):
            return multiply(g, multiply(pow(x, y - 1 if y else 0), y))
        return multiply(g, multiply(pow(x, where(is_zero(y), 0, subtract(y, 1))), y))

    def by_exponent() -> Any:
        base = add(moves_of(g).zeros((), g), x)
        return multiply(g, multiply(pow(base, y), log(where(is_zero(base), 1, base))))

    return {"x": by_base, "y": by_exponent}


@primitive(_pow_derivative, batching.elementwise, Curve(stock_ulps=8))
def pow(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """x^y, correctly rounded, with IEEE 754's special cases. The operands broadcast.

    It is NaN for a finite x < 0 unless y is an integer. Integer operands give an integer that
    wraps, unless `dtype` is a float type; negative exponents in an array then cut it toward zero.

    >>> float(pow(10.0, 23))  # an exact tie, which goes to even
    1e+23
    """
    return power(x, y, dtype)


# Type checkers would take a computed __all__ for an empty one.
globals()["__all__"] = [name for name in curves() if name in globals()]
