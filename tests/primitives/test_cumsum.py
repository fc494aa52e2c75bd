"""Every prefix of cumsum is rounded once."""

import itertools
import math

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from hypothesis import given
from hypothesis import strategies as st
from samples import FLOATS, across, every_kind, float_arrays, generator, sample

import samebits as sb
from samebits._arrays import to_numpy


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 2, 7, 33, 129, 1100])
def test_hard_data(engine, dtype, length):
    x = every_kind(dtype, 1 if engine.slow or length > 100 else 6, length)
    check(engine, "cumsum", x, axis=1)
    check(engine, "cumsum", across(x), axis=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["plain", "cancel", "coarse", "overflow", "special"])
def test_one_long_run(engine, dtype, kind):
    check(engine, "cumsum", sample(kind, dtype, 9001 if engine.slow else 70_001))


@pytest.mark.parametrize(("dtype", "result"), list(itertools.permutations(FLOATS, 2)))
def test_dtype_names_the_only_rounding(engine, dtype, result):
    check(engine, "cumsum", every_kind(dtype, 1, 19), axis=1, dtype=oracle.FORMATS[result].dtype)


@pytest.mark.parametrize(
    ("values", "prefixes"),
    [
        ([1e308, 1e308, -1e308], [1e308, math.inf, 1e308]),
        ([1e300, 1.0, 1e-300, -1e300, -1.0], [1e300, 1e300, 1e300, 1.0, 1e-300]),
        ([1.0, math.inf, 1.0, -math.inf, 1.0], [1.0, math.inf, math.inf, math.nan, math.nan]),
        ([-0.0, -0.0, -1.0, 1.0], [0.0, 0.0, -1.0, 0.0]),
    ],
)
def test_the_contract_in_plain_numbers(engine, values, prefixes):
    assert_bits(check(engine, "cumsum", np.array(values)), np.array(prefixes))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_axes(engine, axis):
    x = sample("cancel", "float32", (4, 5, 6))
    check(engine, "cumsum", x, axis=axis)
    check(engine, "cumsum", x.transpose(2, 0, 1)[::-1], axis=axis)


@pytest.mark.parametrize(("shape", "axis"), [((0,), 0), ((0, 3), 1), ((3, 0), None), ((), None)])
def test_empty_and_zero_dimensional_input(place, shape, axis):
    check(place, "cumsum", np.full(shape, 1.5), axis=axis)


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data())
def test_any_short_vector(hardware, dtype, data):
    check(hardware, "cumsum", data.draw(float_arrays(dtype)))


def test_prefixes_of_weights_never_fall_and_stand_still_at_zeros(hardware):
    rng = generator("weights")
    weights = (rng.random(1 << 22) * rng.integers(0, 2, 1 << 22)).astype(np.float32)
    prefixes = to_numpy(sb.cumsum(hardware(weights)))
    steps = np.diff(prefixes)
    assert (steps >= 0).all()
    assert (steps[weights[1:] == 0] == 0).all()
    assert_bits(prefixes[-1], sb.sum(hardware(weights)))
