"""Elementary functions that are not primitives, as fixed formulas of those that are."""

import math
from typing import NamedTuple

from samebits._formulas.arithmetic import maximum, minimum
from samebits._formulas.namespace import Formula, Value, f
from samebits._primitives.elementary import LN_2

LN_10 = float.fromhex("0x1.26bb1bbb55516p+1")
HALF_ROOT_PI = math.sqrt(math.pi) / 2  # sqrt is correctly rounded everywhere
WINITZKI_A = 0.147
HUGE = 2.0**28  # beyond it, x^2 + 1 and x^2 - 1 round to x^2


def _erfinv(a: Value) -> Value:
    """Halley's iteration, from Winitzki's closed form (2008), whose relative error is 2e-3."""
    gap = 1 - a  # exact where it is used, above 1/2
    w = -f.log1p(-a * a)
    b = 2 / (math.pi * WINITZKI_A) - w / 2
    w = w / WINITZKI_A
    y = f.sqrt(w / (f.sqrt(b * b + w) + b))
    for _ in range(3 if a.is_float64 else 2):
        excess = f.where(a > 0.5, gap - f.erfc(y), f.erf(y) - a)
        newton = excess * (HALF_ROOT_PI * f.exp(y * y))
        y = y - newton / (1 + y * newton)
    return f.where(a == 1, math.inf, y)


def _half_exp(a: Value) -> Value:
    """e^a / 2, which is finite a little further than e^a is."""
    root = f.exp(a / 2)
    return root / 2 * root


def _sinh(a: Value) -> Value:
    t = f.expm1(a)
    return f.where(a > 700, _half_exp(a), (t + t / (t + 1)) / 2)


def _cosh(x: Value) -> Value:
    a = abs(x)
    t = f.exp(a)
    return f.where(a > 700, _half_exp(a), (t + 1 / t) / 2)


def _asinh(a: Value) -> Value:
    square = a * a
    return f.where(a > HUGE, f.log(a) + LN_2, f.log1p(a + square / (1 + f.sqrt(1 + square))))


def _acosh(x: Value) -> Value:
    t = f.where(x < 1, math.nan, x - 1)
    return f.where(x > HUGE, f.log(x) + LN_2, f.log1p(t + f.sqrt(t * (t + 2))))


def _cbrt(a: Value) -> Value:
    """One Newton step mends the error of the rounded 1/3."""
    y = f.pow(a, 1 / 3)
    return f.where((a == 0) | (a == math.inf), a, y - (y - a / (y * y)) / 3)


def _atan2(y: Value, x: Value) -> Value:
    """The angle of the first octant, by t <- t + tan(angle - t), and then reflections.

    The start is within 0.02, and each step takes an error e to e^3 / 3.
    """
    rise, run = abs(y), abs(x)
    low, high = minimum(rise, run), maximum(rise, run)
    slope = f.where(high == 0, 0, f.where(low == math.inf, 1, low / high))
    t = slope / (1 + 0.28125 * slope * slope)
    for _ in range(2):
        sine, cosine = f.sin(t), f.cos(t)
        t = t + (slope * cosine - sine) / (cosine + slope * sine)
    t = f.where(rise > run, math.pi / 2 - t, t)
    return f.copysign(f.where(f.copysign(f.beside(1, x), x) < 0, math.pi - t, t), y)


def _other_leg(x: Value) -> Value:
    return f.sqrt((1 - x) * (1 + x))


def _odd(formula: Formula) -> Formula:
    return lambda x: f.copysign(formula(abs(x)), x)


class StandIn(NamedTuple):
    formula: Formula
    in_float64: bool = True  # whatever the operands' type; otherwise in their working type
    jax_name: str | None = None  # where it is not ours


STAND_INS = {
    "acos": StandIn(lambda x: _atan2(_other_leg(x), x)),
    "acosh": StandIn(_acosh),
    "asin": StandIn(lambda x: _atan2(x, _other_leg(x))),
    "asinh": StandIn(_odd(_asinh)),
    "atan": StandIn(lambda x: _atan2(x, f.beside(1, x))),
    "atan2": StandIn(_atan2),
    "atanh": StandIn(_odd(lambda a: f.log1p(2 * a / (1 - a)) / 2)),
    "cbrt": StandIn(_odd(_cbrt)),
    "cosh": StandIn(_cosh),
    "erfinv": StandIn(_odd(_erfinv), in_float64=False, jax_name="erf_inv"),
    "log10": StandIn(lambda x: f.log(x) / LN_10),
    "sinh": StandIn(_odd(_sinh)),
    "tan": StandIn(lambda x: f.sin(x) / f.cos(x)),
}
