"""Elementary functions: our correctly rounded ones, and fixed formulas of them for the rest."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from samebits import _ops
from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import Array, Rule

LN2 = float.fromhex("0x1.62e42fefa39efp-1")
HALF_ROOT_PI = math.sqrt(math.pi) / 2  # sqrt is correctly rounded everywhere
WINITZKI_A = 0.147
HUGE = 2.0**28  # beyond it, x^2 + 1 and x^2 - 1 round to x^2


def _rounded_once(function: Callable[..., Array]) -> Rule:
    return lambda *operands, out, **_: function(*operands, dtype=out.dtype)


def _polynomial(x: Array, *coefficients: Array, out: Any, **_: Any) -> Array:
    *others, total = coefficients
    for coefficient in reversed(others):
        total = _ops.fma(total, x, coefficient, dtype=out.dtype)
    return jnp.broadcast_to(total, out.shape)


def _in_float64(formula: Callable[..., Array]) -> Rule:
    def rule(*operands: Array, out: Any, **_: Any) -> Array:
        return formula(*(x.astype(np.float64) for x in operands)).astype(out.dtype)

    return rule


def _odd(formula: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: bits.with_sign_of(x, formula(abs(x)))


def _erf_inv(x: Array, **_: Any) -> Array:
    """Halley's iteration, from Winitzki's closed form (2008), whose relative error is 2e-3."""
    a = abs(x).astype(np.float64 if x.dtype == np.float64 else np.float32)
    gap = 1 - a  # exact where it is used, above 1/2
    w = -lax.log1p(-a * a)
    b = 2 / (math.pi * WINITZKI_A) - w / 2
    w = w / WINITZKI_A
    y = lax.sqrt(w / (lax.sqrt(b * b + w) + b))
    for _step in range(3 if a.dtype == np.float64 else 2):
        excess = jnp.where(a > 0.5, gap - lax.erfc(y), lax.erf(y) - a)
        newton = excess * (HALF_ROOT_PI * lax.exp(y * y))
        y = y - newton / (1 + y * newton)
    return bits.with_sign_of(x, jnp.where(a == 1, np.inf, y).astype(x.dtype))


def _half_exp(a: Array) -> Array:
    """e^a / 2, which is finite a little further than e^a is."""
    root = lax.exp(a / 2)
    return root / 2 * root


def _sinh(a: Array) -> Array:
    t = lax.expm1(a)
    return jnp.where(a > 700, _half_exp(a), (t + t / (t + 1)) / 2)


def _cosh(x: Array) -> Array:
    a = abs(x)
    t = lax.exp(a)
    return jnp.where(a > 700, _half_exp(a), (t + 1 / t) / 2)


def _asinh(a: Array) -> Array:
    square = a * a
    return jnp.where(a > HUGE, lax.log(a) + LN2, lax.log1p(a + square / (1 + lax.sqrt(1 + square))))


def _acosh(x: Array) -> Array:
    t = jnp.where(x < 1, np.nan, x - 1)
    return jnp.where(x > HUGE, lax.log(x) + LN2, lax.log1p(t + lax.sqrt(t * (t + 2))))


def _atanh(a: Array) -> Array:
    return lax.log1p(2 * a / (1 - a)) / 2


def _cbrt(a: Array) -> Array:
    """One Newton step mends the error of the rounded 1/3."""
    y = lax.pow(a, 1 / 3)
    return jnp.where((a == 0) | (a == np.inf), a, y - (y - a / (y * y)) / 3)


def _atan2(y: Array, x: Array) -> Array:
    """The angle of the first octant, by t <- t + tan(angle - t), and then reflections.

    The start is within 0.02, and each step takes an error e to e^3 / 3.
    """
    rise, run = abs(y), abs(x)
    low, high = lax.min(rise, run), lax.max(rise, run)
    slope = jnp.where(high == 0, 0, jnp.where(low == np.inf, 1, low / high))
    t = slope / (1 + 0.28125 * slope * slope)
    for _step in range(2):
        sine, cosine = lax.sin(t), lax.cos(t)
        t = t + (slope * cosine - sine) / (cosine + slope * sine)
    t = jnp.where(rise > run, math.pi / 2 - t, t)
    return bits.with_sign_of(y, jnp.where(bits.of(x) < 0, math.pi - t, t))


def _other_leg(x: Array) -> Array:
    return lax.sqrt((1 - x) * (1 + x))


_SAME_NAMES = ("exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tanh", "erf", "erfc", "rsqrt")

RULES: dict[str, Rule] = {
    **{name: _rounded_once(getattr(_ops, name)) for name in (*_SAME_NAMES, "pow")},
    "logistic": _rounded_once(_ops.sigmoid),
    "exp2": _rounded_once(partial(_ops.pow, 2.0)),
    "fma": _rounded_once(_ops.fma),
    "fmuladd": _rounded_once(_ops.fma),
    "erf_inv": _erf_inv,
    "tan": _in_float64(lambda x: lax.sin(x) / lax.cos(x)),
    "sinh": _in_float64(_odd(_sinh)),
    "cosh": _in_float64(_cosh),
    "asinh": _in_float64(_odd(_asinh)),
    "acosh": _in_float64(_acosh),
    "atanh": _in_float64(_odd(_atanh)),
    "cbrt": _in_float64(_odd(_cbrt)),
    "atan2": _in_float64(_atan2),
    "atan": _in_float64(lambda x: _atan2(x, jnp.ones((), x.dtype))),
    "asin": _in_float64(lambda x: _atan2(x, _other_leg(x))),
    "acos": _in_float64(lambda x: _atan2(_other_leg(x), x)),
}
RULES["polynomial"] = _polynomial
