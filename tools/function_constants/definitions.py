"""What each constant of the elementary functions is. Numbers of terms trade speed for accuracy."""

import dataclasses
import functools

import gmpy2
from function_constants.polynomials import UNIT, Target, fit
from gmpy2 import mpfr

ROUGH_ERF_LIMIT, ROUGH_ERFC_LIMIT = 4.0, 10.25
ERFC_SPACING = 2.0**-7
INVERSE_PI_PADDING, INVERSE_PI_WORDS = 192, 25


def _over_x(function, at_zero):
    return lambda x: function(x) / x if abs(x) > 2.0**-200 else at_zero()


def _of_root(function):
    return lambda z: function(gmpy2.sqrt(abs(z)))


def _erfcx(x):
    return gmpy2.exp(x * x) * gmpy2.erfc(x)


def _moment(power, t):
    return gmpy2.fsum((-2 * t) ** i / gmpy2.fac(i) / (i + power + 1) for i in range(60))


_tan_over_x = _over_x(gmpy2.tan, lambda: mpfr(1))
_erf_over_x = _over_x(gmpy2.erf, lambda: 2 / gmpy2.sqrt(gmpy2.const_pi()))


def polynomials():
    """Yields a name, what it approximates, and the polynomial.

    The sizes on discs follow from the power series, and from |erfcx(z)| <= erfcx(Re z).
    """
    expm1 = Target(_over_x(gmpy2.expm1, lambda: mpfr(1)), -0.3466, 0.3466, 2, 4)
    atanh = Target(
        _of_root(_over_x(lambda s: 2 * gmpy2.atanh(s), lambda: mpfr(2))), 0, 0.02944, 0.5, 4
    )
    sine = Target(_of_root(_over_x(gmpy2.sin, lambda: mpfr(1))), 0, 2.47, 7, 4)
    cotangent = Target(_of_root(lambda r: 1 / _tan_over_x(r)), 0, 0.618, 4, 4)
    atan = Target(_of_root(_over_x(gmpy2.atan, lambda: mpfr(1))), 0, 0.0626, 0.5, 2)
    asin = Target(_of_root(_over_x(gmpy2.asin, lambda: mpfr(1))), 0, 0.25, 0.8, 2)
    for name, meaning, target, rough, fine in (
        ("Expm1", "(e^r - 1) / r", expm1, 9, (15, 7)),
        ("Atanh", "2 atanh(s) / s, in s^2", atanh, 6, (12, 6)),
        ("Sine", "sin(r) / r, in r^2", sine, 7, (11, 6)),
        ("Cotangent", "r / tan(r), in r^2", cotangent, 8, (13, 5)),
        ("Atan", "atan(t) / t, in t^2", atan, 7, (12, 5)),
        ("Asin", "asin(t) / t, in t^2", asin, 10, (18, 7)),
    ):
        yield f"kRough{name}", meaning, fit(target, rough)
        polynomial = fit(target, *fine, argument_error=UNIT)
        assert polynomial.halves
        yield f"kFine{name}", meaning, polynomial

    long_atan = dataclasses.replace(atan, high=0.1716)
    yield "kRoughLongAtan", "atan(t) / t, in t^2 up to tan(pi / 8)^2", fit(long_atan, 9)

    decimal = dataclasses.replace(atanh, function=lambda z: atanh.function(z) / gmpy2.log(10))
    polynomial = fit(decimal, 10, 4, argument_error=UNIT)
    assert polynomial.halves
    yield "kFineLog10", "2 atanh(s) / (s ln 10), in s^2", polynomial

    cube_root = Target(lambda f: 1 / gmpy2.cbrt(1 + f), -0.293, 0.4143, 0.9, 2)
    yield "kRoughInverseCbrt", "(1 + f)^(-1/3)", fit(cube_root, 6)

    half = ROUGH_ERF_LIMIT**2 / 2
    erf = Target(lambda w: _of_root(_erf_over_x)(w + half), -half, half, 32, 2.0**58)
    yield "kRoughErf", f"erf(x) / x, in x^2 - {half:g}", fit(erf, 22)

    reach = ROUGH_ERFC_LIMIT * ERFC_SPACING / 2
    for power, terms in ((0, 6), (2, 4), (4, 1)):
        moment = Target(functools.partial(_moment, power), -reach, reach, 1, 8)
        meaning = f"The integral of s^{power} e^(-2 t s) from 0 to 1, in t"
        yield f"kRoughMoment{power}", meaning, fit(moment, terms)


def erfc_nodes():
    """Yields erfc and its slope at each multiple of the spacing."""
    for k in range(int(ROUGH_ERFC_LIMIT / ERFC_SPACING) + 1):
        x = mpfr(k * ERFC_SPACING)
        slope = -2 * gmpy2.exp(-x * x) / gmpy2.sqrt(gmpy2.const_pi())
        share = -slope * ERFC_SPACING / 2 / gmpy2.erfc(x + ERFC_SPACING / 2)
        assert share < 0.09, "Erfc::kRoughError counts on it"
        yield gmpy2.erfc(x), slope


def _pieces(function, most, limit, terms, pairs):
    centre = 0.0
    while centre <= limit:
        spacing = 2.0 ** (int(centre + 2).bit_length() - 5)
        reach = spacing / 2
        target = Target(lambda h, c=centre: function(c + h), -reach, reach, 8 * reach, most)
        yield fit(target, terms, pairs)
        centre += spacing


def piecewise_polynomials():
    """Yields a name, what it approximates, its limit, and a polynomial for each piece.

    The first piece of erf(x) / x is even: its least value is still at an end.
    """
    yield "kFineErf", "erf(x) / x", 6.0, list(_pieces(_erf_over_x, 64, 6.0, 14, 5))
    yield "kFineErfcx", "erfcx(x)", 27.375, list(_pieces(_erfcx, 4, 27.375, 14, 5))


def parts(value, count):
    """Doubles that add up to the value, largest first."""
    return [float(value), *parts(value - float(value), count - 1)] if count else []


def inverse_pi_bits():
    """1 / pi as an integer, whose leading INVERSE_PI_PADDING bits lie before the point."""
    with gmpy2.context(precision=2000):
        scale = 64 * INVERSE_PI_WORDS - INVERSE_PI_PADDING
        return int(gmpy2.floor(gmpy2.mul_2exp(1 / gmpy2.const_pi(), scale)))


def closest_approach():
    """A lower bound on |x / pi - k / 2| over all x = m 2^e >= 1 with m < 2^64, up to 2^1024.

    No multiple of a number comes nearer to an integer than that by the last denominator below 2^64
    of its continued fraction, and Euclid's remainders are those distances.
    """
    with gmpy2.context(precision=2000):
        one = 1 << 1900
        two_over_pi = int(gmpy2.mul_2exp(2 / gmpy2.const_pi(), 1900))
    closest = one
    for e in range(-63, 1024 - 52):
        a, b = one, (two_over_pi << e if e >= 0 else two_over_pi >> -e) % one
        earlier, denominator = 0, 1
        while denominator < 1 << 64:
            closest = min(closest, b)
            earlier, denominator = denominator, a // b * denominator + earlier
            a, b = b, a % b
    return closest / (2 * one)
