"""The gradients of gamma and Dirichlet draws, against their formulas and against mpmath."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from random_checks import FLOAT_TYPES
from scipy import stats

from samebits.random._slopes import slopes

TOLERANCE = 1e-6  # relative; docs/random.md states it
QUANTILES = (1e-9, 0.3, 0.7, 1 - 1e-9)


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_slopes_follow_the_formulas(engine, dtype):
    a = np.array([0, 1e-3, 0.6, 3, 250, 5000, math.nan, -1]).astype(dtype)[:, None]
    x = np.array([0, 1e-9, 0.01, 0.5, 0.95, 1, 240, 5100, math.inf]).astype(dtype)
    totals = np.array([1, 3, 5200, 6e4]).astype(dtype)[:, None, None]
    for operands in ((a, x), (a, x, totals)):
        assert_bits(slopes(*map(engine, operands)), random_oracle.slopes(*operands))


def exact_slope(tail, density, a):
    """`tail` is the distribution function, or that less 1."""
    step = mpmath.mpf(a) * 1e-12
    return float((tail(a - step) - tail(a + step)) / (2 * step * density))


@mpmath.workdps(50)
def exact_gamma_slope(a, x):
    a, x = mpmath.mpf(a), mpmath.mpf(x)
    density = x ** (a - 1) * mpmath.exp(-x) / mpmath.gamma(a)
    tail = lambda s: x**s * mpmath.exp(-x) * mpmath.hyp1f1(1, s + 1, x) / mpmath.gamma(s + 1)  # noqa: E731
    return exact_slope(tail, density, a)


@mpmath.workdps(50)
def exact_dirichlet_slope(a, x, total):
    a, x, b = mpmath.mpf(a), mpmath.mpf(x), mpmath.mpf(total) - a

    def lower(p, q, y):
        series = mpmath.hyp2f1(p + q, 1, p + 1, y, maxterms=10**6)
        return y**p * (1 - y) ** q / (p * mpmath.beta(p, q)) * series

    tail = (lambda s: lower(s, b, x)) if x < 0.6 else (lambda s: -lower(b, s, 1 - x))
    return exact_slope(tail, x ** (a - 1) * (1 - x) ** b / mpmath.beta(a, b), a)


def test_gamma_slopes_are_accurate():
    for a, q in itertools.product((1e-3, 0.1, 1, 2, 7.5, 100, 4095, 4096, 1e5), QUANTILES):
        x = max(stats.gamma.ppf(q, a), 1e-300)
        found = slopes(np.float64(a), np.float64(x))
        assert found == pytest.approx(exact_gamma_slope(a, x), rel=TOLERANCE, abs=0), (a, x)


def test_dirichlet_slopes_are_accurate():
    firsts, seconds = (0.01, 1, 30, 4095, 4096), (1e-9, 0.3, 2, 500, 1e12)
    for a, b, q in itertools.product(firsts, seconds, QUANTILES):
        operands = a, min(max(stats.beta.ppf(q, a, b), 1e-300), 1 - 2**-53), a + b
        found, wanted = slopes(*map(np.float64, operands)), exact_dirichlet_slope(*operands)
        assert found == pytest.approx(wanted, rel=TOLERANCE, abs=0), operands
