"""The inverse of erf, as a formula of primitives. JAX's normal draws rest on its bits."""

import math

from samebits._formulas.namespace import Value, f

HALF_ROOT_PI = math.sqrt(math.pi) / 2  # sqrt is correctly rounded everywhere
WINITZKI_A = 0.147


def inverse_erf(x: Value) -> Value:
    """Halley's iteration, from Winitzki's closed form (2008), whose relative error is 2e-3."""
    a = abs(x)
    gap = 1 - a  # exact where it is used, above 1/2
    w = -f.log1p(-a * a)
    b = 2 / (math.pi * WINITZKI_A) - w / 2
    w = w / WINITZKI_A
    y = f.sqrt(w / (f.sqrt(b * b + w) + b))
    for _ in range(3 if a.is_float64 else 2):
        excess = f.where(a > 0.5, gap - f.erfc(y), f.erf(y) - a)
        newton = excess * (HALF_ROOT_PI * f.exp(y * y))
        y = y - newton / (1 + y * newton)
    return f.copysign(f.where(a == 1, math.inf, y), x)
