"""add, subtract, multiply, divide, sqrt and fma are IEEE 754's, in every type."""

import itertools

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from samples import FLOATS, edge_values, restrided, sample

import samebits as sb

ARITY = {"add": 2, "subtract": 2, "multiply": 2, "divide": 2, "sqrt": 1, "fma": 3}


def operands(operation, kind, dtypes, shape):
    cycle = itertools.cycle(dtypes)
    return [sample(kind, next(cycle), shape, seed) for seed in range(ARITY[operation])]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("operation", ARITY)
def test_hard_data(engine, operation, dtype):
    check(engine, operation, *np.ix_(*[edge_values(dtype)] * ARITY[operation]))
    for kind in ("anything", "tiny", "coarse"):
        check(engine, operation, *operands(operation, kind, [dtype], 2003))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_the_root_of_every_16_bit_number(engine, dtype):
    check(engine, "sqrt", oracle.FORMATS[dtype].array(range(1 << 16)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(engine, dtype):
    form = oracle.FORMATS[dtype]
    x, y = sample("plain", dtype, 500), sample("plain", dtype, 500, seed=1)
    check(engine, "fma", x, y, -oracle.multiply(x, y))
    # 1.5 times an odd significand is often a tie, which the least addend must break.
    nudges = form.array([[0], [1], [form.sign | 1]])
    check(engine, "fma", x, np.full_like(x, 1536), nudges)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("operation", ARITY)
def test_dtype_names_the_only_rounding(engine, operation, dtype):
    inputs = operands(operation, "anything", [dtype], 500)
    for result in oracle.FORMATS.values():
        check(engine, operation, *inputs, dtype=result.dtype)


@pytest.mark.parametrize("result", FLOATS[:-1])
def test_a_narrow_result_is_not_rounded_twice(engine, result):
    """Each exact value lies so near a tie of the narrow type that float64 would round it there."""
    form = oracle.FORMATS[result]
    ties = 1 + np.arange(1, 120, 2) * 2.0 ** -(form.fraction_bits + 1)
    y = 1 + np.abs(sample("plain", "float64", (20, 1)))
    nudges = np.array([[2.0**-80], [-(2.0**-80)], [5e-324]])
    beside_squares = np.nextafter(ties * ties, [[0], [9]])
    check(engine, "add", ties, nudges, dtype=form.dtype)
    check(engine, "subtract", ties, nudges, dtype=form.dtype)
    check(engine, "multiply", ties / y, y, dtype=form.dtype)
    check(engine, "divide", ties * y, y, dtype=form.dtype)
    check(engine, "sqrt", beside_squares, dtype=form.dtype)
    check(engine, "fma", ties, np.ones(1), nudges, dtype=form.dtype)


@pytest.mark.parametrize("dtypes", list(itertools.combinations(FLOATS, 2)), ids="-".join)
def test_mixed_types(engine, dtypes):
    for operation in ARITY:
        check(engine, operation, *operands(operation, "anything", dtypes, 300))


def test_broadcasting_and_strides(engine):
    x, y, z = (sample("plain", "float32", shape) for shape in [(3, 1, 17), (5, 1), (3, 5, 17)])
    for view in restrided(z).values():
        check(engine, "fma", x, y, view)
        check(engine, "sqrt", view)


@pytest.mark.parametrize("shapes", [((), ()), ((0,), ()), ((2, 0), (2, 1))])
def test_empty_and_zero_dimensional_input(place, shapes):
    check(place, "divide", np.full(shapes[0], 1.0), np.full(shapes[1], 3.0))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_python_scalar_takes_the_type_of_the_array(place, dtype):
    x = sample("plain", dtype, 50)
    tenth, three = oracle.from_fractions([0.1, 3], dtype)
    assert_bits(sb.multiply(place(x), 0.1), oracle.multiply(x, tenth))
    assert_bits(sb.divide(3, place(x)), oracle.divide(three, x))
    assert_bits(sb.fma(0.1, place(x), 3), oracle.fma(tenth, x, three))


def test_a_python_scalar_is_rounded_once_into_bfloat16():
    above_tie = 1 + 2.0**-8 + 2.0**-40  # through float32 it would land on the tie, then go down
    ones = np.ones(1, oracle.BFLOAT16)
    assert_bits(sb.multiply(ones, above_tie), oracle.from_fractions([above_tie], "bfloat16"))


def test_a_large_array_is_shared_between_threads_without_a_seam(hardware):
    x, y = (sample("plain", "float32", 1_000_003, seed) for seed in range(2))
    assert_bits(sb.divide(hardware(x), hardware(y)), x / y)
