"""Elementary functions that are not primitives, as fixed formulas of those that are."""

import math
from typing import NamedTuple

from samebits._formulas.namespace import Formula, Value, f

HALF_ROOT_PI = math.sqrt(math.pi) / 2  # sqrt is correctly rounded everywhere
WINITZKI_A = 0.147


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


def _odd(formula: Formula) -> Formula:
    return lambda x: f.copysign(formula(abs(x)), x)


class StandIn(NamedTuple):
    formula: Formula
    jax_name: str | None = None  # where it is not ours


STAND_INS = {"erfinv": StandIn(_odd(_erfinv), jax_name="erf_inv")}
