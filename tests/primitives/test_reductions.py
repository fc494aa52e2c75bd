"""sum, mean, norm and dot return the exact result, rounded once."""

import itertools
import math

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from hypothesis import given
from hypothesis import strategies as st
from samples import FLOATS, across, edge_values, every_kind, factors, float_arrays, sample

import samebits as sb

INF, NAN = math.inf, math.nan
CALLS = [("sum", {}), ("mean", {}), *(("norm", {"ord": order}) for order in (1, 2, INF))]


def check_all(place, x, y, **options):
    for operation, keywords in CALLS:
        check(place, operation, x, axis=-1, **keywords, **options)
    check(place, "vecdot", x, y, **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 2, 3, 7, 33, 129, 1000])
def test_hard_data(engine, dtype, length):
    runs = 2 if engine.slow or length > 100 else 12
    x, y = every_kind(dtype, runs, length), factors(dtype, runs, length)
    check_all(engine, x, y)
    check_all(engine, across(x), across(y))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["plain", "buried_tie", "overflow", "special"])
def test_one_long_run(engine, dtype, kind):
    length = 40_003 if engine.slow else 140_003
    x = sample(kind, dtype, length)
    check(engine, "sum", x)
    check(engine, "dot", x, np.full_like(x, 0.5))
    check(engine, "norm", x, dtype=np.float64)


@pytest.mark.parametrize("length", [1027, 2200])
def test_adjacent_columns_that_all_need_the_exact_route(engine, length):
    if engine.slow:
        pytest.skip("only the CPU's kernels transpose such columns")
    x = across(sample("buried_tie", "float32", (23, length)))
    for columns in (x, x[::-1], x[:, ::-1], x[2:], x[::2]):
        for operation in ("sum", "mean", "var"):
            check(engine, operation, columns, axis=1)


@pytest.mark.parametrize(("dtype", "result"), list(itertools.permutations(FLOATS, 2)))
def test_dtype_names_the_only_rounding(engine, dtype, result):
    x, y = every_kind(dtype, 2, 9), factors(dtype, 2, 9)
    check_all(engine, x, y, dtype=oracle.FORMATS[result].dtype)


@pytest.mark.parametrize("result", FLOATS[:-1])
def test_a_narrow_result_is_not_rounded_twice(engine, result):
    form = oracle.FORMATS[result]
    half_ulp = 2.0 ** -(form.fraction_bits + 1)
    nudges = (0.0, 2.0**-60, -(2.0**-60), 2.0**-200, -(2.0**-200))
    x = np.array([[1.0, odd * half_ulp, nudge, 0.0] for odd in (1, 3) for nudge in nudges])
    check_all(engine, x, np.ones_like(x), dtype=form.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_pair_of_edge_values(engine, dtype):
    pairs = np.stack(np.meshgrid(edge_values(dtype), edge_values(dtype)), axis=-1).reshape(-1, 2)
    check_all(engine, pairs, pairs[::-1, ::-1])
    check(engine, "vecdot", pairs[:, :1], pairs[:, 1:])


@pytest.mark.parametrize("dtype", FLOATS)
def test_means_and_norms_on_and_beside_a_tie(engine, dtype):
    form = oracle.FORMATS[dtype]
    precision, least = form.fraction_bits + 1, 2.0**form.least_exponent
    # Three times a tie, so the mean is a tie although no division by 3 is exact in general.
    ties = [[3, 3 * odd * 2.0**-precision, n] for odd in (1, 3) for n in (0, least, -least)]
    check(engine, "mean", np.array(ties).astype(form.dtype), axis=1)
    # (1 + h)^2 = 1 + 2h + h^2, with 2h written as one square or two.
    h = 2.0**-precision
    middle = [math.sqrt(2 * h), 0] if precision % 2 else [math.sqrt(h)] * 2
    rows = [[1, *middle, h, 0], [1, *middle, h, least], [1, *middle, h * (1 - h), 0]]
    norms = check(engine, "norm", np.array(rows).astype(form.dtype), axis=1)
    assert_bits(norms, np.array([1, 1 + 2 * h, 1]).astype(form.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data())
def test_any_short_vector(hardware, dtype, data):
    x = data.draw(float_arrays(dtype))
    check_all(hardware, x, data.draw(float_arrays(dtype, len(x), len(x))))


@pytest.mark.parametrize(
    ("operation", "inputs", "answer"),
    [
        ("sum", [[1e308, 1e308, -1e308]], 1e308),
        ("sum", [[1e308, 1e308]], INF),
        ("sum", [[2.0**53, 1.0, -(2.0**53)]], 1.0),
        ("sum", [[-0.0, -0.0]], 0.0),
        ("sum", [[INF, -1e308, -1e308]], INF),
        ("sum", [[INF, -INF]], NAN),
        ("sum", [[-NAN, 1.0]], NAN),
        ("sum", [[]], 0.0),
        ("mean", [[1e308, 1e308]], 1e308),
        ("mean", [[-5e-324, 0.0, 0.0]], -0.0),
        ("mean", [[]], NAN),
        ("norm", [[3 * 2.0**1000, 4 * 2.0**1000]], 5 * 2.0**1000),
        ("norm", [[3 * 5e-324, 4 * 5e-324]], 5 * 5e-324),
        ("norm", [[INF, NAN]], NAN),
        ("norm", [[]], 0.0),
        ("dot", [[1e300, 1e300, 1.0], [1e300, -1e300, 3.0]], 3.0),
        ("dot", [[1e300, INF], [1e300, -1.0]], -INF),
        ("dot", [[0.0], [INF]], NAN),
        ("dot", [[-1e-300], [1e-300]], -0.0),
        ("dot", [[-1.0], [0.0]], 0.0),
        ("dot", [[], []], 0.0),
    ],
)
def test_the_contract_in_plain_numbers(engine, operation, inputs, answer):
    assert_bits(check(engine, operation, *map(np.array, inputs)), np.float64(answer))


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (), (0, 1), (3, 1), (0, 2, -1), (0, 1, 2, 3)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(engine, axis, keepdims):
    x = sample("cancel", "float32", (3, 5, 1, 12))
    for operation in ("sum", "mean", "norm"):
        result = check(engine, operation, x, axis=axis, keepdims=keepdims)
        assert tuple(result.shape) == x.sum(axis, np.float64, keepdims=keepdims).shape


def test_many_axes_that_cannot_be_merged(engine):
    x = sample("plain", "float64", (3,) * 9)[(slice(None, None, 2),) * 9]
    for axis in (None, (0, 2, 4, 6, 8), 4):
        check(engine, "sum", x, axis=axis)


@pytest.mark.parametrize(("shape", "axis"), [((0, 3), 0), ((0, 3), 1), ((0, 0), None), ((), None)])
def test_empty_and_zero_dimensional_input(place, shape, axis):
    for operation, keywords in CALLS:
        check(place, operation, np.full(shape, -1.5, np.float32), axis=axis, **keywords)


def test_vecdot_broadcasts_as_numpy_does(engine):
    x, y = sample("plain", "float64", (4, 1, 9)), sample("plain", "float64", (5, 9))
    assert tuple(check(engine, "vecdot", x, y).shape) == np.vecdot(x, y).shape
    check(engine, "vecdot", y.T, x[0].T, axis=0)
    check(engine, "vecdot", y.T, x[0, 0], axis=0)


def test_a_full_reduction_of_numpy_input_is_a_numpy_scalar():
    x = np.ones(3, np.float32)
    assert {type(sb.sum(x)), type(sb.mean(x)), type(sb.norm(x)), type(sb.dot(x, x))} == {np.float32}


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_dense_product_is_a_table_of_dot_products(engine, dtype):
    a, b = every_kind(dtype, 1, 40), factors(dtype, 1, 40)[3:8]
    assert_bits(sb.matmul(engine(a), engine(b.T)), oracle.vecdot(a[:, None], b))
    assert_bits(sb.matmul(engine(a), engine(b[0])), oracle.vecdot(a, b[0]))
