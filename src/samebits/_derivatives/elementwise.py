"""Derivatives of arithmetic and of the elementary functions. 16-bit types work in float32."""

from collections.abc import Callable
from typing import Any

from samebits import _ops
from samebits._arrays.moves import is_zero, moves_of
from samebits._core.dtypes import resolve
from samebits._derivatives.attach import Gradients, Rule, differentiable
from samebits._derivatives.fitting import convert, multiply, product_to, widened

LN_2 = float.fromhex("0x1.62e42fefa39efp-1")
TWO_OVER_ROOT_PI = float.fromhex("0x1.20dd750429b6dp+0")


def _of_x(formula: Callable[[Any, Any], Any]) -> Rule:
    return lambda g, x: {"x": lambda: formula(widened(g), widened(x))}


def _divide_rule(g: Any, x: Any, y: Any, shapes: Any, dtypes: Any) -> Gradients:
    over_y = divide(widened(g), widened(y))
    return {
        "x": lambda: over_y,
        "y": lambda: product_to(
            -over_y, divide(x, y, dtype=over_y.dtype), shapes["y"], dtypes["y"]
        ),
    }


def _fma_rule(g: Any, x: Any, y: Any, shapes: Any, dtypes: Any) -> Gradients:
    return {
        "x": lambda: product_to(g, y, shapes["x"], dtypes["x"]),
        "y": lambda: product_to(g, x, shapes["y"], dtypes["y"]),
        "z": lambda: g,
    }


def _pow_rule(g: Any, x: Any, y: Any) -> Gradients:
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


def sigmoid_slope(x: Any) -> Any:
    """With no 1 - y, which would lose every digit in the tails."""
    return multiply(sigmoid(x), sigmoid(-x))


def _bell(g: Any, x: Any) -> Any:
    return multiply(g, multiply(exp(-multiply(x, x)), TWO_OVER_ROOT_PI))


add = differentiable(lambda g: {"x": lambda: g, "y": lambda: g})(_ops.add)
subtract = differentiable(lambda g: {"x": lambda: g, "y": lambda: -g})(_ops.subtract)
divide = differentiable(_divide_rule)(_ops.divide)
fma = differentiable(_fma_rule)(_ops.fma)
pow = differentiable(_pow_rule)(_ops.pow)
sqrt: Callable[..., Any] = differentiable(_of_x(lambda g, x: divide(g, multiply(sqrt(x), 2))))(
    _ops.sqrt
)
rsqrt: Callable[..., Any] = differentiable(
    _of_x(lambda g, x: multiply(g, divide(rsqrt(x), multiply(x, -2))))
)(_ops.rsqrt)
exp: Callable[..., Any] = differentiable(_of_x(lambda g, x: multiply(g, exp(x))))(_ops.exp)
expm1 = differentiable(_of_x(lambda g, x: multiply(g, exp(x))))(_ops.expm1)
log = differentiable(_of_x(lambda g, x: divide(g, x)))(_ops.log)
log1p = differentiable(_of_x(lambda g, x: divide(g, add(x, 1))))(_ops.log1p)
log2 = differentiable(_of_x(lambda g, x: divide(g, multiply(x, LN_2))))(_ops.log2)
sin = differentiable(_of_x(lambda g, x: multiply(g, cos(x))))(_ops.sin)
cos: Callable[..., Any] = differentiable(_of_x(lambda g, x: multiply(g, -sin(x))))(_ops.cos)
sigmoid = differentiable(_of_x(lambda g, x: multiply(g, sigmoid_slope(x))))(_ops.sigmoid)
tanh = differentiable(_of_x(lambda g, x: multiply(g, multiply(sigmoid_slope(add(x, x)), 4))))(
    _ops.tanh
)
erf = differentiable(_of_x(_bell))(_ops.erf)
erfc = differentiable(_of_x(lambda g, x: -_bell(g, x)))(_ops.erfc)

__all__ = [
    "add",
    "cos",
    "divide",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "fma",
    "log",
    "log1p",
    "log2",
    "multiply",
    "pow",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "subtract",
    "tanh",
]
