"""GELU and SiLU, in forms that keep their digits in the negative tail."""

from typing import Any

from samebits import _derivatives as d
from samebits.nn._operands import as_arrays, float_type

ROOT_HALF = float.fromhex("0x1.6a09e667f3bcdp-1")
OVER_ROOT_TWO_PI = float.fromhex("0x1.9884533d43651p-2")
LINEAR = 4 * OVER_ROOT_TWO_PI  # 2 sqrt(2 / pi)
CUBIC = 0.044715 * LINEAR


def _uses_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu() takes approximate='none' or 'tanh', not {approximate!r}.")
    return approximate == "tanh"


def gelu_gradient(g: Any, input: Any, approximate: str) -> Any:
    x = d.widened(input)
    square = d.multiply(x, x)
    if _uses_tanh(approximate):
        inner = d.multiply(d.fma(square, CUBIC, LINEAR), x)
        growth = d.multiply(d.fma(square, 3 * CUBIC, LINEAR), x)
        slope = d.multiply(d.sigmoid(inner), d.fma(growth, d.sigmoid(-inner), 1))
    else:
        below = d.multiply(d.erfc(d.multiply(x, -ROOT_HALF)), 0.5)
        slope = d.fma(d.multiply(x, OVER_ROOT_TWO_PI), d.exp(d.multiply(square, -0.5)), below)
    return d.multiply(d.widened(g), slope)


def silu_gradient(g: Any, input: Any) -> Any:
    x = d.widened(input)
    return d.multiply(d.widened(g), d.multiply(d.sigmoid(x), d.fma(x, d.sigmoid(-x), 1)))


@d.differentiable(
    lambda g, input, approximate: {"input": lambda: gelu_gradient(g, input, approximate)}
)
def gelu(input: Any, approximate: str = "none") -> Any:
    """(x / 2) erfc(-x / sqrt 2); with "tanh", x sigmoid(2 sqrt(2 / pi) (x + 0.044715 x^3))."""
    (x,) = as_arrays("gelu", input)
    result, x = float_type("gelu", x), d.widened(x)
    if _uses_tanh(approximate):
        out = d.multiply(x, d.sigmoid(d.multiply(d.fma(d.multiply(x, x), CUBIC, LINEAR), x)))
    else:
        out = d.multiply(d.multiply(x, 0.5), d.erfc(d.multiply(x, -ROOT_HALF)))
    return d.convert(out, result)


@d.differentiable(lambda g, input: {"input": lambda: silu_gradient(g, input)})
def silu(input: Any) -> Any:
    """x sigmoid(x)."""
    (x,) = as_arrays("silu", input)
    result, x = float_type("silu", x), d.widened(x)
    return d.convert(d.multiply(x, d.sigmoid(x)), result)
