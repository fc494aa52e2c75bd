"""The special functions by mpmath, for finite arguments that are no poles."""

import math

import mpmath
import numpy as np
from mpmath import mp, mpf

BITS = 100
LARGE = 2000  # past this parameter mpmath's series are slow, and the density is integrated instead


def _erfcx(x):
    if x > 1e6:
        return (1 - 1 / (2 * x * x) + 3 / (4 * x**4)) / (x * mp.sqrt(mp.pi))
    return mp.exp(x * x) * mp.erfc(x)


def _log_ndtr(x):
    if x > 0:
        return mp.log1p(-mp.ncdf(-x))
    return mp.log(_erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def _ndtri(p):
    if min(p, 1 - p) > 1e-3:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    target = mp.log(min(p, 1 - p))
    size = mp.findroot(lambda x: _log_ndtr(-x) - target, mp.sqrt(-2 * target))
    return size if p > 0.5 else -size


def _hurwitz(s, q):
    """mpmath's own has an absolute tolerance, so this sums relative to the first term."""
    count = int(max(0, min(2 * s + 60 - q, 300 - min(q, 0))))
    w = q + count
    head = mp.fsum((q + k) ** -s for k in range(count))
    if w < 2 * s + 58:
        assert count > 0
        assert w**-s < abs(head) * 2.0**-BITS
        return head
    terms = (
        mp.bernoulli(2 * j) / mp.factorial(2 * j) * mp.rf(s, 2 * j - 1) / w ** (2 * j - 1)
        for j in range(1, 20)
    )
    return head + w**-s * (w / (s - 1) + 0.5 + mp.fsum(terms))


def _polygamma(n, x):
    return (-1) ** int(n + 1) * mp.factorial(n) * _hurwitz(n + 1, x) if n else mp.digamma(x)


def _tail(log_density, start, step, end, weight=lambda _: 1):
    """The integral from `start` toward `end` of a density that falls within a few steps."""
    top = log_density(start)
    reach = (end - start) / step
    cuts = [k for k in (0, 2, 6, 16, 40, 100) if k < reach] + ([reach] if reach <= 100 else [])

    def integrand(k):
        t = start + k * step
        return mp.exp(log_density(t) - top) * weight(t)

    return mp.quad(integrand, cuts, method="gauss-legendre", maxdegree=4) * abs(step) * mp.exp(top)


def _gamma_tail(a, x, weight=lambda _: 1):
    whole, step = mp.loggamma(a), 1 / (1 / mp.sqrt(a) + abs(a / x - 1))
    way = (-step, 0) if x < a else (step, mp.inf)
    return _tail(lambda t: (a - 1) * mp.log(t) - t - whole, x, *way, weight)


def _incomplete_gamma(a, x, upper):
    if a > LARGE:
        return 1 - _gamma_tail(a, x) if upper == (x < a) else _gamma_tail(a, x)
    with mp.extraprec(max(0, -mp.mag(a))):
        return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)


def _gammainc_slope(a, x):
    if a > LARGE:
        centre = mp.digamma(a)
        return _gamma_tail(a, x, lambda t: mp.log(t) - centre) * (1 if x < a else -1)
    upper, h = x > a or (a < 1e-3 and x > 1e-300), a * mpf(2) ** -45
    with mp.extraprec(50):
        rise = _incomplete_gamma(a + h, x, upper) - _incomplete_gamma(a - h, x, upper)
    return (-rise if upper else rise) / (2 * h)


def _beta_tail(a, b, x):
    """For an x that is not far above the mean."""
    whole = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    if min(a, b) > LARGE:
        step = 1 / (mp.sqrt(a / x**2 + b / (1 - x) ** 2) + abs(a / x - b / (1 - x)))
        return _tail(lambda t: (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - whole, x, -step, 0)
    # The plain continued fraction, DLMF 8.17.22, by its convergents.
    value, above, below, n = mpf(1), mpf(1), mpf(0), 0
    while n < 2 or abs(above * below - 1) > mp.eps * 2**10 or n % 2:
        n += 1
        m = n // 2
        d = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        above, below = 1 + d / above, 1 / (1 + d * below)
        value *= above * below
    return mp.exp(a * mp.log(x) + b * mp.log1p(-x) - whole) / (a * value)


def _betainc(a, b, x):
    with mp.extraprec(max(0, -mp.mag(min(a, b))) + max(0, -mp.mag(x))):
        if x < (a + 1) / (a + b + 2):
            return _beta_tail(a, b, x)
        return 1 - _beta_tail(b, a, 1 - x)


FUNCTIONS = {
    "gammaln": lambda x: mp.loggamma(x).real,
    "gamma": mp.gamma,
    "digamma": mp.digamma,
    "polygamma": _polygamma,
    "zeta": lambda s, q=None: mp.zeta(s) if q is None else _hurwitz(s, q),
    "erfinv": mp.erfinv,
    "erfcx": _erfcx,
    "ndtr": mp.ncdf,
    "ndtri": _ndtri,
    "log_ndtr": _log_ndtr,
    "i0": lambda x: mp.besseli(0, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1": lambda x: mp.besseli(1, x),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "gammainc": lambda a, x: _incomplete_gamma(a, x, False),
    "gammaincc": lambda a, x: _incomplete_gamma(a, x, True),
    "gammainc_slope": _gammainc_slope,
    "betainc": _betainc,
}


def exact(name, *arguments):
    largest = max(math.frexp(x)[1] for x in arguments)
    with mpmath.workprec(BITS + (max(largest, 0) if len(arguments) > 1 else 0)):
        return FUNCTIONS[name](*map(mpf, arguments))


def errors(name, results, *operands, floor=0.0):
    """Of each result, in ulps of the exact value in the results' type, or of `floor` if larger."""
    info = np.finfo(results.dtype)
    found = []
    for result, *arguments in zip(results.tolist(), *(x.tolist() for x in operands), strict=True):
        value = exact(name, *arguments)
        if abs(value) > float(info.max):
            found.append(0 if result == math.copysign(math.inf, mp.sign(value)) else math.inf)
            continue
        size = max(float(abs(value)), floor, float(info.tiny))
        ulp = math.ldexp(1, math.frexp(size)[1] - 1 - info.nmant)
        found.append(float(abs(result - value) / ulp) if result == result else math.inf)
    return np.array(found)
