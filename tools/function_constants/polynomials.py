"""Polynomials with proved error bounds, for _kernels/arith/functions/polynomial.h.

A function is interpolated at Chebyshev points, far more closely than needed, and the series is cut
short. A bound has three parts: the interpolation's error (Trefethen, Approximation Theory and
Approximation Practice, theorem 8.2), the Chebyshev coefficients of the interpolant less our rounded
polynomial, and the roundings of Horner's rule. The caller sets a precision of several hundred bits.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import gmpy2
from gmpy2 import mpfr

UNIT = 2.0**-53
DEGREE = 64  # of the interpolant


@dataclass(frozen=True)
class Target:
    """A positive monotonic function on [low, high].

    It must be analytic, and at most `most` in size, within `radius` of the interval's middle.
    """

    function: Callable
    low: float
    high: float
    radius: float
    most: float

    @functools.cached_property
    def middle(self):
        return (mpfr(self.low) + self.high) / 2

    @functools.cached_property
    def half(self):
        return (mpfr(self.high) - self.low) / 2

    @functools.cached_property
    def least(self):
        return min(self.function(mpfr(self.low)), self.function(mpfr(self.high)))

    @functools.cached_property
    def series(self):
        """The interpolant's Chebyshev coefficients."""
        cosines = _cosines()
        values = [self.function(self.middle + self.half * c) for c in cosines[: DEGREE + 1]]
        values[0], values[-1] = values[0] / 2, values[-1] / 2
        series = [
            2 * gmpy2.fsum(v * cosines[j * k % (2 * DEGREE)] for j, v in enumerate(values)) / DEGREE
            for k in range(DEGREE + 1)
        ]
        return [series[0] / 2, *series[1:-1], series[-1] / 2]

    @property
    def interpolation_error(self):
        reach = self.radius / self.half
        rho = reach + gmpy2.sqrt(reach**2 - 1)  # the largest Bernstein ellipse in the disc
        return 4 * self.most * rho**-DEGREE / (rho - 1)


@dataclass(frozen=True)
class Polynomial:
    high: list[float]
    low: list[float]
    error: float  # relative
    halves: bool  # each pair coefficient is at least twice what is added to it


@functools.cache
def _cosines():
    return [gmpy2.cos(gmpy2.const_pi() * j / DEGREE) for j in range(2 * DEGREE)]


def _add(a, b):
    return [
        x + y for x, y in zip(a + [0] * (len(b) - len(a)), b + [0] * (len(a) - len(b)), strict=True)
    ]


def _to_powers(target, series):
    """The coefficients of 1, x, x^2, ... of a Chebyshev series on the target's interval."""
    slope, offset = 1 / target.half, -target.middle / target.half
    earlier, chebyshev, total = [mpfr(1)], [offset, slope], [series[0]]
    for coefficient in series[1:]:
        total = _add(total, [coefficient * c for c in chebyshev])
        doubled = _add(
            [2 * offset * c for c in chebyshev], [0, *(2 * slope * c for c in chebyshev)]
        )
        earlier, chebyshev = chebyshev, _add(doubled, [-c for c in earlier])
    return total


def _to_series(target, powers):
    """The inverse of _to_powers, by Horner's rule and 2 t T(k) = T(k + 1) + T(|k - 1|)."""
    series = [powers[-1]]
    for coefficient in reversed(powers[:-1]):
        product = [*(target.middle * c for c in series), 0]
        for k, c in enumerate(series):
            product[k + 1] += target.half * c / 2
            product[abs(k - 1)] += target.half * c / 2
        series = _add(product, [coefficient])
    return series


def _rounding_error(target, high, pairs, argument_error):
    """The absolute error of Horner's rule, fused or not, and whether Sterbenz's lemma holds in
    each pair step.
    """
    reach = mpfr(max(-target.low, target.high)) * (1 + UNIT)
    size, rest, error, halves = mpfr(abs(high[-1])), 0, 0, True
    for i in reversed(range(len(high) - 1)):
        added = size * reach
        size = (abs(high[i]) + added) * (1 + 4 * UNIT)
        if i >= pairs:
            error = error * reach + UNIT * size + (UNIT + argument_error) * added
        else:
            # The error part gains at most three terms of u size, in at most four sums. The
            # roundings of its two products together count as one more.
            dropped = rest * reach * argument_error
            rest = 1.01 * (3 * UNIT * size + rest * reach + argument_error * added)
            error = error * reach + 5 * UNIT * rest + dropped
            halves &= 2 * added <= abs(high[i])
    assert rest <= 2.0**-48 * target.least, "the result must be a pair, with room to spare"
    return error, halves


def fit(target, terms, pairs=0, argument_error=0.0):
    """The first `pairs` coefficients have two parts. The argument's error part is relative."""
    powers = _to_powers(target, target.series[:terms])
    high = [float(c) for c in powers]
    low = [float(c - h) for c, h in zip(powers[:pairs], high, strict=False)]
    stored = _to_series(target, _add([mpfr(h) for h in high], low))
    misfit = gmpy2.fsum(abs(c) for c in _add(target.series, [-c for c in stored]))
    rounding, halves = _rounding_error(target, high, pairs, argument_error)
    error = (target.interpolation_error + misfit + rounding) / target.least
    with gmpy2.context(precision=5, round=gmpy2.RoundUp):
        return Polynomial(high, low, float(+error), halves)
