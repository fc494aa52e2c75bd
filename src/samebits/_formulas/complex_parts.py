"""The complex elementary functions, as float64 formulas from the parts x and y to the two parts.

They follow W. Kahan, "Branch cuts for complex elementary functions" (1987). The sign of a zero
picks the side of a cut, and infinities and NaNs give what Annex G of the C standard lists. No step
overflows or underflows unless the result does. docs/complex-functions.md has the measured errors.
"""

import decimal
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from samebits._formulas.namespace import Value, f

Parts = tuple[Value, Value]
PartsFormula = Callable[..., Parts]

_DIGITS = decimal.Context(prec=60)  # its exp and ln are correctly rounded on every machine


class _Base(NamedTuple):
    """Of a power or a logarithm."""

    ln: float
    ln_rest: float  # what `ln` lacks
    log_of_2: float
    shift: int  # base^shift is near 1e220
    shifted: float  # that power


def _base(ln: decimal.Decimal, shift: int) -> _Base:
    rest = _DIGITS.subtract(ln, decimal.Decimal.from_float(float(ln)))
    log_of_2, power = _DIGITS.divide(_DIGITS.ln(2), ln), _DIGITS.exp(_DIGITS.multiply(ln, shift))
    return _Base(float(ln), float(rest), float(log_of_2), shift, float(power))


_E, _TWO, _TEN = (
    _base(decimal.Decimal(1), 512),
    _base(_DIGITS.ln(2), 740),
    _base(_DIGITS.ln(10), 222),
)

_HUGE, _TINY = 2.0**500, 2.0**-500  # between them, a square keeps all its digits
_STEEP = 700  # e^x is finite up to here
_FLAT = 22  # beyond it, tanh rounds to 1


def _is_unbounded(y: Value) -> Value:
    """Infinite or NaN, so that it has no sine."""
    is_finite: Value = abs(y) < math.inf
    return ~is_finite


def _signed(size: float, like: Value) -> Value:
    return f.copysign(f.beside(size, like), like)


def _swapped(formula: PartsFormula) -> PartsFormula:
    """-i f(iz), for an odd f with f(conj z) = conj f(z)."""
    return lambda x, y: formula(y, x)[::-1]


def _grown(function: Callable[[Value], Value], x: Value, factor: Value, base: _Base = _E) -> Value:
    """function(x) factor, for a function that grows as base^x and may overflow on its own."""
    edge = math.floor(_STEEP / base.ln)
    once, twice = x > edge, x > edge + base.shift
    rest = f.where(twice, x - 2 * base.shift, f.where(once, x - base.shift, x))  # exact
    factor = f.where(once, factor * base.shifted, factor)
    return function(rest) * f.where(twice, factor * base.shifted, factor)


def _polar(
    power: Callable[[Value], Value], x: Value, y: Value, turn: Parts, base: _Base = _E
) -> Parts:
    """base^x times the cosine and sine of an angle that is zero or unbounded where y is."""
    re, im = (_grown(power, x, part, base) for part in turn)
    lost = _is_unbounded(y)
    vanishes = lost & (x == -math.inf)
    re = f.where(vanishes, 0, f.where(lost & (x == math.inf), x, re))
    return re, f.where(vanishes | (y == 0), _signed(0, y), im)


def exp(x: Value, y: Value) -> Parts:
    return _polar(f.exp, x, y, (f.cos(y), f.sin(y)))


def exp2(x: Value, y: Value) -> Parts:
    """The angle y ln 2 is kept as a sum of two numbers."""
    angle = y * _TWO.ln
    rest = f.fma(y, _TWO.ln_rest, f.fma(y, _TWO.ln, -angle))
    c, s, c_rest, s_rest = f.cos(angle), f.sin(angle), f.cos(rest), f.sin(rest)
    turn = f.fma(c, c_rest, -(s * s_rest)), f.fma(s, c_rest, c * s_rest)
    return _polar(f.exp2, x, y, turn, _TWO)


def exp_of_product(x: Value, y: Value, a: Value | float, b: Value | float) -> Parts:
    """Of (x + iy)(a + ib). If b is zero, so is its product with an infinite x."""
    signed = b * _signed(1, x)
    return exp(f.fma(a, x, -(b * y)), f.fma(a, y, f.where(signed == 0, signed, b * x)))


def expm1(x: Value, y: Value) -> Parts:
    re, im = exp(x, y)
    half = f.sin(y / 2)
    return f.where(abs(x) < 1, f.fma(f.expm1(x), f.cos(y), -2 * half * half), re - 1), im


def sigmoid(x: Value, y: Value) -> Parts:
    """Over |1 + e^(-|x| + iy)|^2, which is written as a sum of terms that are not negative."""
    size, less, half = f.exp(-abs(x)), f.expm1(-abs(x)), f.cos(y / 2)
    cosine_and_1 = 2 * half * half
    divisor = f.fma(less, less, 2 * size * cosine_and_1)
    left = size * f.where(x > -1, less + cosine_and_1, size + f.cos(y))
    re = f.where(x < 0, left, f.fma(size, cosine_and_1, -less)) / divisor
    is_flat = _is_unbounded(y) & (abs(x) == math.inf)
    re = f.where(is_flat, 1 - f.where(x < 0, 1, size), re)
    return re, f.where(is_flat | (y == 0), _signed(0, y), size * f.sin(y) / divisor)


def _times_sinh(x: Value, factor: Value) -> Value:
    return _grown(f.sinh, abs(x), factor) * _signed(1, x)


def sinh(x: Value, y: Value) -> Parts:
    keeps_x = _is_unbounded(y) & ((x == 0) | (abs(x) == math.inf))
    re = f.where(keeps_x, x, _times_sinh(x, f.cos(y)))
    return re, f.where(y == 0, y, _grown(f.cosh, abs(x), f.sin(y)))


def cosh(x: Value, y: Value) -> Parts:
    lost = _is_unbounded(y)
    re = f.where(lost & (abs(x) == math.inf), math.inf, _grown(f.cosh, abs(x), f.cos(y)))
    is_real = (y == 0) | (lost & (x == 0))
    return re, f.where(is_real, _signed(0, y) * _signed(1, x), _times_sinh(x, f.sin(y)))


def tanh(x: Value, y: Value) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), in which nothing cancels."""
    s, c, a = f.sinh(x), f.cos(y), abs(x)
    divisor, turn = f.fma(s, s, c * c), f.sin(y) * c
    is_flat = ((a > _FLAT) & ~_is_unbounded(y)) | (a == math.inf)
    re = f.where(is_flat, _signed(1, x), f.where(x == 0, x, f.sinh(2 * x) / 2 / divisor))
    im = f.where(is_flat, 4 * turn * f.exp(-2 * a), turn / divisor)
    return re, f.where((y == 0) | (is_flat & _is_unbounded(y)), _signed(0, y), im)


def _two_sum(a: Value, b: Value) -> Parts:
    """The rounded sum and its error, by Knuth's method."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _squares_plus(x: Value, y: Value, term: Value | float) -> Value:
    """x^2 + y^2 + term, with a small relative error however much cancels.

    Each addition that is not compensated is either exact, or cancels at most one bit.
    """
    xx, yy = x * x, y * y
    squares, lost = _two_sum(xx, yy)
    lead, lead_rest = _two_sum(squares + term, lost)
    tail, tail_rest = _two_sum(f.fma(x, x, -xx), f.fma(y, y, -yy))
    rest, last = _two_sum(lead_rest, tail_rest)
    return lead + tail + rest + last


def _log_of_size(
    log: Callable[[Value], Value], base: _Base, x: Value, y: Value, excess: Value
) -> Value:
    """`excess` is x^2 + y^2 - 1, which serves near the unit circle."""
    a, b = abs(x), abs(y)
    is_huge, is_tiny = (a > _HUGE) | (b > _HUGE), (a < _TINY) & (b < _TINY)
    scale = f.where(is_huge, 2.0**-600, f.where(is_tiny, 2.0**600, f.beside(1, x)))
    binades = f.where(is_huge, 600, f.where(is_tiny, -600, f.beside(0, x)))
    u, v = a * scale, b * scale
    far = f.fma(binades, base.log_of_2, log(f.fma(u, u, v * v)) / 2)
    size = f.where((excess > -0.5) & (excess < 1), f.log1p(excess) / (2 * base.ln), far)
    return f.where((a == math.inf) | (b == math.inf), math.inf, size)


def _logarithm(base: _Base, log: Callable[[Value], Value], x: Value, y: Value) -> Parts:
    return _log_of_size(log, base, x, y, _squares_plus(x, y, -1)), f.atan2(y, x) / base.ln


def log1p(x: Value, y: Value) -> Parts:
    return _log_of_size(f.log, _E, 1 + x, y, _squares_plus(x, y, 2 * x)), f.atan2(y, 1 + x)


def _scaled_size(x: Value, b: Value) -> tuple[Value, Value]:
    """|x + ib| s^2, which is normal and finite, and that power of two s."""
    a = abs(x)
    is_huge, is_tiny = (a > _HUGE) | (b > _HUGE), (a < _TINY) & (b < _TINY)
    scale = f.where(is_huge, 0.25, f.where(is_tiny, 2.0**64, f.beside(1, x)))
    square = scale * scale
    return f.hypot(a * square, b * square), scale


def _larger_part_of_root(x: Value, size: Value, scale: Value) -> Value:
    return f.sqrt((abs(x) * (scale * scale) + size) / 2) / scale


def _root(x: Value, b: Value) -> Parts:
    """Of x + ib, where b is not negative."""
    larger = _larger_part_of_root(x, *_scaled_size(x, b))
    smaller = f.where(larger == 0, 0, b / (2 * larger))
    return f.where(x < 0, smaller, larger), f.where(x < 0, larger, smaller)


def sqrt(x: Value, y: Value) -> Parts:
    b = abs(y)
    re, im = (f.where(b == math.inf, b, part) for part in _root(x, b))
    return re, f.copysign(im, y)


def rsqrt(x: Value, y: Value) -> Parts:
    """The conjugate of the root, over |z|."""
    b = abs(y)
    size, scale = _scaled_size(x, b)
    root, square = _larger_part_of_root(x, size, scale), scale * scale
    lift = f.where(b < _TINY, 2.0**200, f.beside(1, b))  # or the root's smaller part may underflow
    larger, smaller = root * square / size, b * lift / (2 * root) * square / size / lift
    re, im = f.where(x < 0, smaller, larger), f.where(x < 0, larger, smaller)
    re = f.where(size == 0, math.inf, f.where(size == math.inf, 0, re))
    return re, -f.copysign(f.where((size == 0) | (size == math.inf), 0, im), y)


def _leg_and_height(x: Value, y: Value) -> Parts:
    """asin z has the real part atan2(x, leg), and an imaginary part of the size `height`.

    Both come from the parts of sqrt(1 - z) and sqrt(1 + z), as sums in which nothing cancels.
    """
    a, b = abs(x), abs(y)
    (p, q), (r, s) = _root(1 - a, b), _root(1 + a, b)
    is_huge = (a > _HUGE) | (b > _HUGE)
    leg = f.where(is_huge, b, f.fma(p, r, q * s))
    height = f.asinh(f.where(is_huge, f.hypot(a / 2, b / 2), f.fma(p, s, q * r)))
    return f.where(a == 0, 1, leg), f.where(is_huge, height + _TWO.ln, height)


def asin(x: Value, y: Value) -> Parts:
    leg, height = _leg_and_height(x, y)
    return f.atan2(x, leg), f.copysign(height, y)


def acos(x: Value, y: Value) -> Parts:
    leg, height = _leg_and_height(x, y)
    return f.atan2(leg, x), -f.copysign(height, y)


def acosh(x: Value, y: Value) -> Parts:
    leg, height = _leg_and_height(x, y)
    return height, f.copysign(f.atan2(leg, x), y)


def atanh(x: Value, y: Value) -> Parts:
    a, b = abs(x), abs(y)
    gap, half_size = 1 - a, f.hypot(a / 2, b / 2)
    re = f.log1p(4 * a / f.fma(gap, gap, b * b)) / 4
    re = f.where((a == 1) & (b < _TINY), (_TWO.ln - f.log(b)) / 2, re)
    re = f.where(half_size > _HUGE, a / 4 / half_size / half_size, re)
    re = f.where((a == 0) | (half_size == math.inf), 0, re)
    im = f.atan2(2 * b, f.fma(-b, b, f.fma(-a, a, 1))) / 2
    im = f.where((half_size > _HUGE) & (b == b), math.pi / 2, im)
    return f.copysign(re, x), f.copysign(im, y)


FORMULAS: dict[str, PartsFormula] = {
    "sqrt": sqrt,
    "rsqrt": rsqrt,
    "exp": exp,
    "exp2": exp2,
    "expm1": expm1,
    "sigmoid": sigmoid,
    "log": functools.partial(_logarithm, _E, f.log),
    "log2": functools.partial(_logarithm, _TWO, f.log2),
    "log10": functools.partial(_logarithm, _TEN, f.log10),
    "log1p": log1p,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "sin": _swapped(sinh),
    "cos": lambda x, y: cosh(-y, x),
    "tan": _swapped(tanh),
    "asin": asin,
    "acos": acos,
    "atan": _swapped(atanh),
    "asinh": _swapped(asin),
    "acosh": acosh,
    "atanh": atanh,
}
