"""sb.special has its formulas' bits everywhere, mpmath's values, and SciPy's conventions."""

import functools
import itertools
import pickle

import numpy as np
import oracle
import pytest
import scipy.special
import special_formulas
import special_oracle
from checks import assert_bits
from special_samples import REGIONS, Draws, worst_error

import samebits as sb
from samebits._plans.work.special import SPECIAL_FUNCTIONS
from samebits.special._evaluation import evaluate

OPERANDS = {"polygamma": 2, "gammainc": 2, "gammaincc": 2, "betainc": 3}
SIZES = [0, 5e-324, 1e-200, 1e-20, 0.3, 0.5, 1 - 2**-53, 1, 3, 15.5, 120, 171.7, 1e17, 1e155]
SIZES += [np.finfo(float).max, np.inf]
EDGES = [*SIZES, *(-x for x in SIZES), np.nan]


def grid(values, count):
    return np.array(list(itertools.product(values, repeat=count)), float).T


def restated(name, *operands, dtype=float):
    columns = [x.astype(float).ravel().tolist() for x in np.broadcast_arrays(*operands)]
    values = np.array([*map(getattr(special_formulas, name), *columns)], float)
    values = np.where(np.isnan(values), np.nan, values).reshape(np.broadcast(*operands, 0).shape)
    return values if dtype is float else oracle.multiply(values, np.ones(()), dtype=dtype)


@functools.cache
def samples_and_bits(name):
    count = getattr(special_formulas, name).__code__.co_argcount
    drawn = [region.draw(Draws(0, 12)) for region in REGIONS]
    edges = grid(EDGES if count < 3 else SIZES, count)
    operands = np.concatenate([edges, *(x for x in drawn if len(x) == count)], 1)
    return operands, restated(name, *operands)


def test_every_kernel_has_the_bits_of_its_formula(engine):
    for name in SPECIAL_FUNCTIONS:
        operands, expected = samples_and_bits(name)
        assert_bits(evaluate(name, *map(engine, operands)), expected, name)


@pytest.mark.parametrize("region", REGIONS, ids=lambda region: f"{region.name}, {region.text}")
def test_the_error_is_within_its_bound(region):
    error, arguments = worst_error(region, 600 // region.cost, seed=0)
    assert error <= region.bound, arguments


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc"])
def test_a_probability_is_one_for_all_parameters(name):
    *shapes, x = grid(SIZES[1:-1], OPERANDS[name])
    found = getattr(sb.special, name)(*shapes, np.minimum(x, 1) if name == "betainc" else x)
    assert ((found >= 0) & (found <= 1)).all()


@pytest.mark.parametrize("name", [*sb.special.__all__, "Hurwitz"])
def test_poles_infinities_and_the_domain_follow_scipy(name):
    values = [-np.inf, -3, -1.5, -1, -0.0, 0, 0.25, 1, 2, 3, np.inf, np.nan]
    operands = grid(values, 2 if name == "Hurwitz" else OPERANDS.get(name, 1))
    if name in ("Hurwitz", "polygamma"):  # SciPy's sum of an infinite order is NaN by accident
        operands = operands[:, operands[0] != np.inf]
    if name == "polygamma":  # and it takes some negative or fractional orders for poles
        operands = operands[:, (operands[0] >= 0) & (operands[0] != 0.25)]
    name = name.replace("Hurwitz", "zeta")
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(*operands)
    np.testing.assert_allclose(getattr(sb.special, name)(*operands), expected, 1e-13)


def test_exact_values_are_met():
    factorials = np.cumprod([1.0, *range(1, 23)])
    assert_bits(sb.special.gamma(np.arange(1, 24)), factorials)
    assert_bits(sb.special.gammaln([1.0, 2.0]), np.zeros(2))
    assert_bits(sb.special.zeta([0.0, -2.0, -300.0]), np.array([-0.5, 0, 0]))
    assert_bits(sb.special.ndtr([0.0]), np.array([0.5]))
    assert_bits(sb.special.ndtri([0.5]), np.zeros(1))
    for odd in (sb.special.i1, sb.special.i1e, sb.special.erfinv):
        assert_bits(odd([0.0, -0.0]), np.array([0.0, -0.0]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_every_library_type_and_layout(place, dtype):
    dtype, draws = oracle.FORMATS[dtype].dtype, Draws(3, 60)
    a, x = draws.even(0, 9).astype(dtype).reshape(3, 20).T, draws.even(0, 1).astype(dtype)[::-20]
    result = sb.special.betainc(place(a), 2.5, place(x))
    assert place.holds(result)
    assert_bits(result, restated("betainc", a, np.float64(2.5), x, dtype=dtype))
    assert_bits(sb.special.gamma(place(-a), dtype="float64"), restated("gamma", -a))
    assert_bits(
        sb.special.zeta(3, place(a)), restated("hurwitz_zeta", np.float64(3), a, dtype=dtype)
    )
    assert sb.special.ndtr(place(a[:0])).shape == (0, 3)


def test_threads_do_not_change_the_bits(engine):
    x = Draws(4, 50).even(-9, 9)
    assert_bits(sb.special.gammaln(engine(np.tile(x, 200))), np.tile(restated("gammaln", x), 200))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_erfinv_in_every_library(place, dtype):
    if place.name in ("cuda", "emulated"):
        pytest.skip("samebits' own arrays are not for users")
    x = (Draws(5, 40).unit() * np.resize([1, -1], 40)).astype(dtype)
    x, found = x[abs(x) < 1], sb.special.erfinv(x[abs(x) < 1])
    assert special_oracle.errors("erfinv", found, x).max() <= 2
    assert_bits(sb.special.erfinv(place(x)), found)
    assert_bits(sb.special.erfinv(place(x), dtype="float64"), sb.special.erfinv(x.astype(float)))


def test_integers_give_float64():
    for function in (sb.special.gamma, sb.special.erfinv):
        assert_bits(function(np.int8([1, 0, 20])), function(np.array([1.0, 0, 20])))
    assert_bits(sb.special.gammaln(np.uint64([2**63 + 1])), sb.special.gammaln([2.0**63]))
    assert_bits(sb.special.gammainc(np.int8([100]), 300), sb.special.gammainc([100.0], 300.0))


def test_an_order_that_16_bits_do_not_hold():
    x = np.array([95], oracle.FORMATS["bfloat16"].dtype)
    expected = restated("polygamma", np.float64(257), x, dtype=x.dtype)
    assert_bits(sb.special.polygamma(257, x), expected)
    assert np.isnan(sb.special.polygamma([-1, 0.5], 2.0)).all()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"betainc\(\) cannot broadcast shapes \(2,\) and \(3,\)"):
        sb.special.betainc(np.ones(2), np.ones(3), 0.5)
    for function in (sb.special.gamma, sb.special.erfinv):
        with pytest.raises(TypeError, match="complex"):
            function(np.ones(2, complex))
        with pytest.raises(TypeError, match="dtype must be a float type"):
            function(np.ones(2), dtype=int)


def test_the_functions_can_be_pickled():
    for name in sb.special.__all__:
        assert pickle.loads(pickle.dumps(getattr(sb.special, name))) is getattr(sb.special, name)
