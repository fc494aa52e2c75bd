"""var and std are correctly rounded, whatever the mean."""

import math
import re

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from hypothesis import given
from hypothesis import strategies as st
from samples import FLOATS, across, edge_values, every_kind, float_arrays, generator, sample

import samebits as sb
from samebits._arrays import to_numpy


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 2, 3, 8, 33, 129, 1000])
def test_hard_data(engine, dtype, length):
    x = every_kind(dtype, 2 if engine.slow or length > 100 else 12, length)
    for layout in (x, across(x)):
        check(engine, "var", layout, axis=1)
        check(engine, "std", layout, axis=1, ddof=1)
    for result in ("float16", "float64"):
        check(engine, "std", x, axis=1, dtype=np.dtype(result))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["plain", "offset", "outlier first", "constant"])
def test_one_long_run(engine, dtype, kind):
    x = sample("plain" if kind == "plain" else "offset", dtype, 40_003 if engine.slow else 140_003)
    if kind == "outlier first":  # defeats a kernel that shifts the data by its first element
        x[0] = -3
    if kind == "constant":
        x[:] = 0.1
    check(engine, "var", x)
    check(engine, "std", x, dtype=np.float64)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_pair_of_edge_values(engine, dtype):
    """The deviation of a pair is half its gap, which is often a tie."""
    pairs = np.stack(np.meshgrid(edge_values(dtype), edge_values(dtype)), axis=-1)
    check(engine, "var", pairs, axis=-1)
    check(engine, "std", pairs, axis=-1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_deviation_that_is_a_tie_goes_to_even(engine, dtype):
    form = oracle.FORMATS[dtype]
    ulp = 2.0**-form.fraction_bits
    x = np.array([[2, -ulp] * 3, [2, -3 * ulp] * 3]).astype(form.dtype)
    assert_bits(check(engine, "std", x, axis=1), np.array([1, 1 + 2 * ulp]).astype(form.dtype))


@pytest.mark.parametrize("ddof", [0, 1, 4, 5, 6, -1, 0.5, 1.5, 4.999999999])
def test_ddof(engine, ddof):
    x = sample("plain", "float64", (8, 5))
    for operation in ("var", "std"):
        result = to_numpy(check(engine, operation, x, axis=1, ddof=ddof))
        assert np.isnan(result).all() == (ddof >= 5)


@pytest.mark.parametrize("ddof", [0.1, 1e-300])
def test_a_divisor_that_float64_cannot_hold_is_refused(ddof):
    with pytest.raises(ValueError, match="n - ddof to be exact"):
        sb.var(np.arange(5.0), ddof=ddof)


@pytest.mark.parametrize(
    ("operation", "values", "answer"),
    [
        ("var", [], math.nan),
        ("var", [1.0, math.inf], math.nan),
        ("std", [-math.inf], math.nan),
        ("var", [1e308] * 3, 0.0),
        ("var", [1e308, -1e308], math.inf),
        ("std", [1e308, -1e308], 1e308),
        ("std", [5e-324, -5e-324], 5e-324),
        ("var", [1e15 + 1, 1e15 + 2, 1e15 + 3], 2 / 3),
    ],
)
def test_the_contract_in_plain_numbers(engine, operation, values, answer):
    assert_bits(check(engine, operation, np.array(values)), np.float64(answer))


@pytest.mark.parametrize("axis", [None, 0, (0, 2), (), -2])
def test_axes(engine, axis):
    x = sample("offset", "float32", (4, 5, 6))
    check(engine, "var", x, axis=axis, keepdims=True)
    check(engine, "std", x, axis=axis)


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data(), ddof=st.integers(0, 2))
def test_any_short_vector(hardware, dtype, data, ddof):
    x = data.draw(float_arrays(dtype))
    check(hardware, "var", x, ddof=ddof)
    check(hardware, "std", x, ddof=ddof)


def check_certified(place, x, mean, deviation, tolerance):
    """The values are for the decimal text, so parsing costs digits when the mean is large."""
    assert to_numpy(check(place, "mean", x)) == pytest.approx(mean, rel=3e-16, abs=0)
    computed = to_numpy(check(place, "std", x, ddof=1))
    assert computed == pytest.approx(deviation, rel=tolerance, abs=0)


@pytest.mark.parametrize(
    ("mean", "pair", "repeats", "deviation", "tolerance"),
    [
        (10000002.0, [10000001, 10000003], 1, 1, 0),
        (1.2, [1.1, 1.3], 500, 0.1, 1e-15),
        (1000000.2, [1000000.1, 1000000.3], 500, 0.1, 4e-10),
        (10000000.2, [10000000.1, 10000000.3], 500, 0.1, 6e-9),
    ],
)
def test_nist_constructed_data(place, mean, pair, repeats, deviation, tolerance):
    """NumAcc1 to NumAcc4 of NIST's Statistical Reference Datasets, after Simon and Lesage."""
    check_certified(place, np.array([mean, *pair * repeats]), mean, deviation, tolerance)


@pytest.mark.parametrize(("name", "tolerance"), [("Lew", 2e-15), ("Michelso", 1e-13)])
def test_nist_observed_data(place, shared_data, name, tolerance):
    text = (shared_data / "strd" / f"{name}.dat").read_text()
    x = np.array(re.split(r"-{5,}", text)[-1].split(), np.float64)
    mean, deviation = (float(re.search(rf" {key}: +(\S+)", text)[1]) for key in ("ybar", "s"))
    check_certified(place, x, mean, deviation, tolerance)


@pytest.mark.parametrize("scale", [2.0**32, -(2.0**-200), 2.0**-1030])
def test_long_runs_of_one_sign_and_size(engine, scale):
    """The CPU's exact route adds such a block as vectors, until an odd term breaks the run."""
    x = generator().uniform(1.9, 2, 5000) * scale
    x[4500] *= -3
    for operation in ("sum", "var", "norm"):
        check(engine, operation, x)
