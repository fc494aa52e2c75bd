"""GELU and SiLU, in forms that keep their digits in the negative tail."""

from typing import Any

from samebits import _primitives as d
from samebits._core.array import Array, ArrayLike
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Formula, Value, f
from samebits._formulas.operands import as_arrays, float_type

ROOT_HALF = float.fromhex("0x1.6a09e667f3bcdp-1")
OVER_ROOT_TWO_PI = float.fromhex("0x1.9884533d43651p-2")
LINEAR = 4 * OVER_ROOT_TWO_PI  # 2 sqrt(2 / pi)
CUBIC = 0.044715 * LINEAR


def _uses_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu() takes approximate='none' or 'tanh', not {approximate!r}.")
    return approximate == "tanh"


def _gelu(x: Value) -> Value:
    return x * 0.5 * f.erfc(x * -ROOT_HALF)


def _gelu_gradient(g: Value, x: Value) -> Value:
    below, bell = f.erfc(x * -ROOT_HALF) * 0.5, f.exp(x * x * -0.5)
    return g * f.fma(x * OVER_ROOT_TWO_PI, bell, below)


def _tanh_gelu(x: Value) -> Value:
    return x * f.sigmoid(f.fma(x * x, CUBIC, LINEAR) * x)


def _tanh_gelu_gradient(g: Value, x: Value) -> Value:
    square = x * x
    inner, growth = f.fma(square, CUBIC, LINEAR) * x, f.fma(square, 3 * CUBIC, LINEAR) * x
    return g * (f.sigmoid(inner) * f.fma(growth, f.sigmoid(-inner), 1))


def silu_formula(x: Value) -> Value:
    return x * f.sigmoid(x)


def _silu_gradient(g: Value, x: Value) -> Value:
    return g * (f.sigmoid(x) * f.fma(x, f.sigmoid(-x), 1))


def gelu_formula(approximate: str) -> Formula:
    return _tanh_gelu if _uses_tanh(approximate) else _gelu


def gelu_gradient(g: Array, input: Any, approximate: str) -> Any:
    formula = _tanh_gelu_gradient if _uses_tanh(approximate) else _gelu_gradient
    return fused(formula, g, input, dtype=input.dtype)


def silu_gradient(g: Array, input: Any) -> Any:
    return fused(_silu_gradient, g, input, dtype=input.dtype)


@d.differentiable(
    lambda g, input, approximate: {"input": lambda: gelu_gradient(g, input, approximate)}
)
def gelu(input: ArrayLike, approximate: str = "none") -> Any:
    """(x / 2) erfc(-x / sqrt 2); with "tanh", x sigmoid(2 sqrt(2 / pi) (x + 0.044715 x^3))."""
    (x,) = as_arrays("gelu", input)
    return fused(gelu_formula(approximate), x, dtype=float_type("gelu", x))


@d.differentiable(lambda g, input: {"input": lambda: silu_gradient(g, input)})
def silu(input: ArrayLike) -> Any:
    """x sigmoid(x)."""
    (x,) = as_arrays("silu", input)
    return fused(silu_formula, x, dtype=float_type("silu", x))
