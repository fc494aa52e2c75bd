"""Every bin of index_add is the exact sum of its start and its terms, rounded once."""

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from samples import FLOATS, edge_values, every_kind, generator, restrided, sample

import samebits as sb


def scattered(runs, bins):
    """Shuffled arguments of index_add that give each row of `runs` a bin of its own."""
    rng = generator(runs.shape, bins)
    targets = rng.permutation(bins)[: len(runs)]
    x = sample("plain", runs.dtype.name, bins)
    x[targets] = runs[:, 0]
    order = rng.permutation(runs[:, 1:].size)
    return x, np.repeat(targets, runs.shape[1] - 1)[order], runs[:, 1:].ravel()[order]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("runs", "length", "bins"), [(1, 3001, 12), (8, 40, 100), (20, 3, 300), (2, 9, 70_000)]
)
def test_hard_data(engine, dtype, runs, length, bins):
    check(engine, "index_add", *scattered(every_kind(dtype, runs, length), bins))


@pytest.mark.parametrize("dtype", FLOATS)
def test_many_equal_terms_in_one_bin(hardware, dtype):
    """Full significands of one sign are the quickest way to overflow a limb."""
    form, count = oracle.FORMATS[dtype], 3_000_001
    term = form.array([((form.bias - 9) << form.fraction_bits) - 1])
    x, index = np.zeros(2, form.dtype), np.ones(count, np.int32)
    result = sb.index_add(hardware(x), hardware(index), hardware(np.repeat(term, count)))
    assert_bits(result, oracle.from_fractions([0, oracle.fractions(term)[0] * count], dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("repeats", [1, 200])
def test_untouched_bins_are_copied_as_they_are(engine, dtype, repeats):
    x = np.tile(edge_values(dtype), 2)
    half = len(x) // 2
    index = np.tile(np.arange(half), repeats)
    result = check(engine, "index_add", x, index, np.full(len(index), -0.0, x.dtype))
    assert sb.diff(result, x).count == 1  # the touched -0 is now +0
    check(engine, "index_add", x, index[:0], x[:0])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("count", [3, 150])
def test_axes(engine, axis, count):
    x = sample("plain", "float32", (5, 6, 7))
    index = generator(axis).integers(-x.shape[axis], x.shape[axis], count)
    values = sample("plain", "float32", np.take(x, index, axis).shape)
    check(engine, "index_add", x, index, values, axis=axis)


def test_wide_rows(engine):
    x, values = sample("tiny", "float64", (9, 300)), sample("cancel", "float64", (300, 30)).T
    check(engine, "index_add", x, np.arange(30) // 20 * 7, values)


def test_strides(engine):
    x, values = sample("plain", "float64", (11, 3)), sample("plain", "float64", (50, 3))
    index = generator("strides").integers(0, 11, 50)
    for views in zip(*(restrided(a).values() for a in (x, index, values)), strict=True):
        check(engine, "index_add", *views)


@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (40, 1)])
def test_values_broadcast(engine, shape):
    values = np.full(shape, 0.1, np.float32)
    check(engine, "index_add", sample("plain", "float32", (4, 3)), np.arange(40) % 3, values)


@pytest.mark.parametrize("index_type", ["int8", "uint8", "int16", "int32", "uint32", "uint64"])
def test_index_types(engine, index_type):
    index = (np.arange(500) % 128).astype(index_type)
    check(engine, "index_add", np.zeros(300), index, sample("plain", "float64", 500))


def test_a_python_scalar_and_a_list_of_indices():
    assert_bits(sb.index_add(np.zeros(3, np.float32), [2, -1, 0], 1), np.float32([1, 0, 2]))


def test_the_result_is_a_new_array():
    x = np.ones(3)
    assert not np.shares_memory(sb.index_add(x, np.zeros(0, int), np.zeros(0)), x)
