"""Stock special functions are cleared as they are, and not with one element a little off."""

import numpy as np
import pytest
import scipy.special
from places import PLACES

import samebits as sb
from samebits._checker.judging import special
from samebits._checker.judging.judgement import judge_claim
from samebits.special._evaluation import evaluate

RNG = np.random.default_rng(0)
LINE = np.r_[RNG.uniform(-12, 12, 200), 1, 2, 1.4616321, -2.4570247, 30.5]
# Past 20, PyTorch's float64 igamma keeps nine digits, which is rightly called wrong.
A, B, UNIT = RNG.uniform(0.05, [[20], [20], [1]], (3, 200))


def on_scipy(x, a, b, unit):
    s = scipy.special
    unary = [
        f(x) for f in (s.gammaln, s.gamma, s.digamma, s.zeta, s.erfcx, s.log_ndtr, s.i1e, np.i0)
    ]
    return *unary, s.erfinv(unit), s.gammainc(a, b), s.gammaincc(a, b), s.betainc(a, b, unit)


def on_torch(x, a, b, unit):
    s = pytest.importorskip("torch").special
    unary = [f(x) for f in (s.gammaln, s.digamma, s.erfcx, s.log_ndtr, s.i0, s.i1e, s.entr, s.sinc)]
    binary = [f(a, b) for f in (s.gammainc, s.gammaincc, s.zeta, s.xlog1py)]
    return (
        *unary,
        *binary,
        s.polygamma(2, x),
        s.multigammaln(a + 1, 3),
        s.erfinv(unit),
        s.ndtri(unit),
    )


def on_jax(x, a, b, unit):
    lax = pytest.importorskip("jax").lax
    unary = [f(x) for f in (lax.lgamma, lax.digamma, lax.bessel_i0e, lax.bessel_i1e)]
    binary = [f(a, b) for f in (lax.igamma, lax.igammac, lax.igamma_grad_a)]
    return *unary, *binary, lax.erf_inv(unit), lax.betainc(a, b, unit)


@pytest.mark.parametrize(
    ("place", "dtype"),
    [(name, "float32") for name in PLACES if name.startswith(("numpy", "torch", "jax"))]
    + [("numpy", "float64")],
    indirect=["place"],
)
def test_stock_functions_are_cleared(place, dtype):
    programs = {"numpy": on_scipy, "torch": on_torch, "jax": on_jax}
    program = programs[place.name.partition("-")[0]]
    operands = [place(x.astype(dtype)) for x in (LINE, A, B, UNIT)]
    report = sb.check(program, *operands, devices=[], repeats=0)
    assert report.verdict == "rounding", str(report)


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("gammaln", [1.4616321]),  # its minimum, which a bound for monotonic functions would miss
        ("gammaln", [-2.5]),
        ("digamma", [-0.3]),
        ("polygamma", [2, 3.5]),
        ("hurwitz_zeta", [2.5, 0.7]),
        ("ndtri", [0.01]),
        ("i0e", [3]),
        ("gammainc", [5, 3]),
        ("gammaincc", [5, 20]),
        ("gammainc_slope", [5, 3]),
        ("betainc", [2, 5, 0.1]),
    ],
)
def test_an_error_of_a_thousandth_is_wrong(name, operands):
    operands = [np.full(20, x, np.float32) for x in operands]
    result = evaluate(name, *operands)
    assert judge_claim(result, special.claim(name, *operands)).verdict == "exact"
    for bad in (result[7] * 1.001, np.nan):
        result[7] = bad
        assert judge_claim(result, special.claim(name, *operands)).verdict == "wrong"


def test_a_bound_that_says_little_clears_nothing():
    """At such parameters the plain formula's exponent has no digits left in float32."""
    claim = special.claim("gammainc", *[np.full(9, 1e6, np.float32)] * 2)
    assert judge_claim(np.full(9, 0.6, np.float32), claim).verdict == "unchecked"
    slightly_off = judge_claim(np.full(9, 0.502, np.float32), claim)
    assert (slightly_off.verdict, slightly_off.inaccurate) == ("rounding", True)
