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
from samebits._primitives.arithmetic import add, divide, fma, multiply, sqrt, subtract
from samebits._primitives.elementwise import evaluate, power
from samebits._primitives.fitting import convert, widened
from samebits._primitives.record import primitive
from samebits._primitives.registry import Curve, Gradients, curves, ops

LN_2 = float.fromhex("0x1.62e42fefa39efp-1")
LN_10 = float.fromhex("0x1.26bb1bbb55516p+1")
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


def _square(x: Array) -> Any:
    return multiply(x, x)


def _one_less_square(x: Array) -> Any:
    """As a product, which keeps its digits near 1 and -1."""
    return multiply(subtract(1, x), add(1, x))


exp: Unary = _function(
    "exp",
    "e^x, correctly rounded.",
    lambda g, x: multiply(g, exp(x)),
    Curve(stock_ulps=8, rounds_argument=True),
)
exp2: Unary = _function(
    "exp2",
    "2^x, correctly rounded.",
    lambda g, x: multiply(g, multiply(exp2(x), LN_2)),
    Curve(stock_ulps=8, rounds_argument=True),
)
exp10: Unary = _function(
    "exp10",
    "10^x, correctly rounded.",
    lambda g, x: multiply(g, multiply(exp10(x), LN_10)),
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
log10: Unary = _function(
    "log10",
    "The logarithm to base 10, correctly rounded. It is -inf at zero and NaN below.",
    lambda g, x: divide(divide(g, LN_10), x),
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
tan: Unary = _function(
    "tan",
    "The tangent of x radians, correctly rounded however large x is. It is NaN at infinity.",
    lambda g, x: multiply(g, add(_square(tan(x)), 1)),
    Curve(stock_ulps=8),
)
asin: Unary = _function(
    "asin",
    "The inverse sine, from -pi/2 to pi/2, correctly rounded. It is NaN beyond 1 and -1.",
    lambda g, x: multiply(g, rsqrt(_one_less_square(x))),
    Curve(stock_ulps=8, least=-1, most=1),
)
acos: Unary = _function(
    "acos",
    "The inverse cosine, from 0 to pi, correctly rounded. It is NaN beyond 1 and -1.",
    lambda g, x: multiply(g, -rsqrt(_one_less_square(x))),
    Curve(stock_ulps=8, least=-1, most=1),
)
atan: Unary = _function(
    "atan",
    "The inverse tangent, from -pi/2 to pi/2, correctly rounded.",
    lambda g, x: divide(g, fma(x, x, 1)),
    Curve(stock_ulps=8),
)
sinh: Unary = _function(
    "sinh",
    "The hyperbolic sine, correctly rounded.",
    lambda g, x: multiply(g, cosh(x)),
    Curve(stock_ulps=8, rounds_argument=True),
)
cosh: Unary = _function(
    "cosh",
    "The hyperbolic cosine, correctly rounded.",
    lambda g, x: multiply(g, sinh(x)),
    Curve(stock_ulps=8, rounds_argument=True),
)
tanh: Unary = _function(
    "tanh",
    "The hyperbolic tangent, correctly rounded.",
    lambda g, x: multiply(g, multiply(_sigmoid_slope(add(x, x)), 4)),
    Curve(stock_ulps=8),
)
asinh: Unary = _function(
    "asinh",
    "The inverse hyperbolic sine, correctly rounded.",
    lambda g, x: divide(g, ops.hypot(x, 1)),
    Curve(stock_ulps=8),
)
acosh: Unary = _function(
    "acosh",
    "The inverse hyperbolic cosine, correctly rounded. It is NaN below 1.",
    lambda g, x: divide(g, multiply(sqrt(subtract(x, 1)), sqrt(add(x, 1)))),
    Curve(stock_ulps=8, least=1),
)
atanh: Unary = _function(
    "atanh",
    "The inverse hyperbolic tangent, correctly rounded. It is NaN beyond 1 and -1.",
    lambda g, x: divide(g, _one_less_square(x)),
    Curve(stock_ulps=8, least=-1, most=1),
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
cbrt: Unary = _function(
    "cbrt",
    "The real cube root, correctly rounded. It has the sign of x.",
    lambda g, x: divide(g, multiply(_square(cbrt(x)), 3)),
    Curve(stock_ulps=8),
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


def _direction(g: Array, x: Any, y: Any) -> tuple[Any, Any, Any]:
    """The cosine and sine of the angle of (x, y), and its radius. At the origin: 0, 0 and 1."""
    x, y = widened(x), widened(y)
    radius = hypot(x, y, dtype=g.dtype)
    radius = moves_of(g).xp.where(is_zero(radius), 1, radius)
    return divide(x, radius), divide(y, radius), radius


def _hypot_derivative(g: Array, x: Any, y: Any) -> Gradients:
    g = widened(g)
    cosine, sine, _ = _direction(g, x, y)
    return {"x": lambda: multiply(g, cosine), "y": lambda: multiply(g, sine)}


@primitive(_hypot_derivative, batching.elementwise, Curve(stock_ulps=4))
def hypot(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """sqrt(x^2 + y^2) with a single rounding, so only the result can overflow or underflow.

    The operands broadcast. An infinite one gives inf, even beside NaN.

    >>> float(hypot(3 * 2.0**1000, 4 * 2.0**1000) / 2.0**1000)
    5.0
    """
    return evaluate("hypot", (x, y), dtype)


def _atan2_derivative(g: Array, y: Any, x: Any) -> Gradients:
    g = widened(g)
    cosine, sine, radius = _direction(g, x, y)
    return {
        "y": lambda: multiply(g, divide(cosine, radius)),
        "x": lambda: multiply(g, -divide(sine, radius)),
    }


@primitive(_atan2_derivative, batching.elementwise, Curve(stock_ulps=8))
def atan2(y: ArrayLike, x: ArrayLike, *, dtype: Any = None) -> Any:
    """The angle of the point (x, y), from -pi to pi, correctly rounded. The operands broadcast.

    The result has the sign of y. As in C, the signs of zeros count, and only NaN gives NaN.

    >>> float(atan2(-0.0, -1.0))
    -3.141592653589793
    """
    return evaluate("atan2", (y, x), dtype)


# Type checkers would take a computed __all__ for an empty one.
globals()["__all__"] = [name for name in curves() if name in globals()]
