"""Failures that users have reported of other libraries."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
import scipy.sparse
from checks import assert_bits, check
from samples import generator, sparse_matrix

import samebits as sb
from samebits._arrays import to_numpy


def test_a_number_over_itself_is_one(place):
    reported = np.float32([0.0526315718889236, 0.987654321, 1e-13])
    z = np.concatenate([reported, generator("z").random(5000, np.float32) + np.float32(1e-9)])
    assert_bits(sb.divide(place(z), place(z)), np.ones_like(z))
    check(place, "divide", z, z[::-1])
    check(place, "sqrt", z)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_equal_sparse_rows_have_equal_sums(place, form):
    n = 10_000
    rows, columns = np.divmod(np.arange(5 * n), n)
    a = sparse_matrix(form, (5, n), 1 / (columns + 1), rows, columns)
    assert_bits(sb.matmul(place.sparse(a), place(np.ones(n))), np.full(5, 9.787606036044382))


def test_the_mean_of_twenty_million_ones(hardware):
    ones = np.ones((20_000_000, 2), np.float32)
    assert_bits(sb.mean(hardware(ones), axis=0), ones[0])


def test_the_deviation_of_a_million_equal_rows(hardware):
    x = np.tile(np.float32([100, -100]), (1_000_000, 1))
    assert_bits(sb.std(hardware(x), axis=0), np.zeros(2, np.float32))


def test_cumsum_of_half_precision_normals(hardware):
    check(hardware, "cumsum", generator("normals").standard_normal(500_000).astype(np.float16))


def test_cumulative_weights_are_flat_over_a_zero_tail(hardware):
    weights = np.zeros(7_000_000, np.float32)
    weights[:5_000_000] = 2e-7
    prefixes = to_numpy(sb.cumsum(hardware(weights)))
    counts = np.minimum(np.arange(1, len(weights) + 1), 5_000_000)
    # A 24-bit significand times a 23-bit count is exact in float64, so this rounds once.
    assert_bits(prefixes, (counts * np.float64(weights[0])).astype(np.float32))


def test_cumulative_sampling_weights(place, shared_data):
    weights = np.loadtxt(shared_data / "sampling_weights.txt", np.float32).ravel()
    steps = np.diff(to_numpy(check(place, "cumsum", weights)), prepend=0)
    assert (weights == 0).any()
    assert (steps[weights == 0] == 0).all()


def test_a_weighted_histogram_has_one_answer(place):
    rng = generator("histogram")
    index, weights = rng.integers(0, 10, 20_000), rng.standard_normal(20_000, np.float32)
    totals = [sum(map(Fraction, weights[index == i].tolist())) for i in range(10)]
    for _ in range(3):
        order = rng.permutation(len(index))
        arguments = np.zeros(10, np.float32), index[order], weights[order]
        assert_bits(sb.index_add(*map(place, arguments)), oracle.from_fractions(totals, "float32"))


def test_a_sparse_times_a_dense_matrix_has_one_answer(place):
    rng, n = generator("spmm"), 200 if place.slow else 1000
    rows, columns = np.nonzero(rng.random((n, n)) < 0.25)
    a = scipy.sparse.csr_array((rng.random(len(rows), np.float32), (rows, columns)), shape=(n, n))
    b = rng.random((n, 16), np.float32)
    first, *later = (to_numpy(sb.matmul(place.sparse(a), place(b))) for _ in range(3))
    assert_bits(first[::20], oracle.matmul(a[::20], b))
    for again in later:
        assert_bits(again, first)
