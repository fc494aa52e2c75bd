"""The formulas give the distributions that they claim. Other tests tie every device to these bits.

The seeds are fixed, and each test would pass for all but about one seed in 10,000.
"""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from random_checks import FLOAT_TYPES
from scipy import stats

from samebits.random import Generator

LEVEL = 1e-5
SIZE = 1_000_000


def assert_counts(counts, shares):
    __tracebackhide__ = True
    counts, shares = np.ravel(counts), np.ravel(shares).astype(np.float64)
    assert not counts[shares == 0].any()
    expected = shares[shares > 0] / shares.sum() * counts.sum()
    assert LEVEL < stats.chisquare(counts[shares > 0], expected).pvalue < 1 - LEVEL


def assert_independent(u, v):
    """For uniforms in [0, 1): their leading digits, and those some way down."""
    __tracebackhide__ = True
    for scale in (16, 2**20):
        a, b = ((np.ravel(x) * scale).astype(np.int64) % 16 for x in (u, v))
        assert_counts(np.bincount(16 * a + b, minlength=256), np.ones(256))


def assert_distribution(x, distribution, edges):
    """Each bin ends halfway between two neighbours of x's type, as rounding to nearest does."""
    __tracebackhide__ = True
    edges = np.unique(edges.astype(x.dtype))
    below = np.nextafter(edges, np.array(-np.inf, x.dtype)).astype(np.float64)
    ties = (below + edges.astype(np.float64)) / 2
    counts = np.bincount(
        np.searchsorted(edges.astype(np.float64), x.astype(np.float64), "right"),
        minlength=len(edges) + 1,
    )
    assert_counts(counts, np.diff(distribution.cdf(ties), prepend=0, append=1))


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_float_distributions(dtype):
    rng, grid = Generator(1), np.linspace(0, 1, 101)[1:-1]
    assert_distribution(rng.random(SIZE, dtype), stats.uniform(), grid)
    assert_distribution(rng.uniform(-3, 5, SIZE, dtype=dtype), stats.uniform(-3, 8), 8 * grid - 3)
    z = rng.normal(1, 2, SIZE, dtype=dtype)
    assert_distribution(z, stats.norm(1, 2), np.linspace(-7, 9, 81))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_moments_tails_and_pairs(dtype):
    z = Generator(2).normal(size=10 * SIZE, dtype=dtype).astype(np.float64)
    square = z * z
    for sample, mean, variance in (
        (z, 0, 1),
        (square, 1, 2),
        (square * z, 0, 15),
        (square**2, 3, 96),
    ):
        assert abs(sample.mean() - mean) < 4.5 * math.sqrt(variance / z.size)
    edges = np.array([0, 3, 3.5, 4, 4.5, np.inf])
    assert_counts(np.histogram(abs(z), edges)[0], np.diff(stats.norm.cdf(edges)))
    u = stats.norm.cdf(z[:SIZE])
    assert_independent(u[::2], u[1::2])


def test_sixteen_bit_uniforms_have_the_right_mean():
    x = Generator(3).uniform(-1, 1, 10 * SIZE, dtype=ml_dtypes.bfloat16).astype(np.float64)
    assert abs(x.mean()) < 4.5 / math.sqrt(3 * x.size)


def test_integers_have_no_bias():
    rng = Generator(4)
    assert_counts(np.bincount(rng.integers(-3, 4, SIZE) + 3), np.ones(7))
    # Without rejection, one residue would come twice as often; by a modulus, one third would.
    x = rng.integers(3 << 62, size=SIZE, dtype=np.uint64)
    assert_counts(np.bincount((x % 3 * 3 + (x >> 62)).astype(int)), np.ones(9))


def test_bernoulli_rates():
    p = np.array([1e-4, 0.1, 0.5, 0.999])
    for hits, rate in zip(Generator(5).bernoulli(p, (SIZE, 4)).sum(axis=0), p, strict=True):
        assert stats.binomtest(int(hits), SIZE, rate).pvalue > LEVEL


def test_all_orders_are_equally_likely():
    orders = Generator(6).at(np.arange(120_000), 0).permutation(5)
    counts = np.unique(orders @ 5 ** np.arange(5), return_counts=True)[1]
    assert_counts(counts, np.ones(120))
    assert_independent(np.arange(2**20) / 2**20, Generator(6).permutation(2**20) / 2**20)


def test_samples_follow_their_weights():
    weights = np.float32([0, 3, 1e-3, 0, 7, 0.5, 0])
    assert_counts(np.bincount(Generator(7).sample(weights, SIZE), minlength=7), weights)
    one_each = Generator(7).sample(np.broadcast_to(weights, (SIZE, 7)), 1)
    assert_counts(np.bincount(one_each.ravel(), minlength=7), weights)


def test_samples_without_replacement_follow_successive_draws():
    weights = np.array([1, 0, 2, 5, 0.25])
    drawn = Generator(8).sample(np.broadcast_to(weights, (200_000, 5)), 3, replace=False)
    shares = np.zeros((5, 5, 5))
    for order in itertools.permutations(range(5), 3):
        own = weights[list(order)]
        shares[order] = np.prod(own / (weights.sum() - np.cumsum(own) + own))
    assert_counts(np.bincount(drawn @ [25, 5, 1], minlength=125), shares)


def test_calls_seeds_streams_steps_and_methods_are_independent():
    rng, size, streams = Generator(9), 200_000, np.arange(200_000)
    first = rng.random(size)
    assert_independent(first[::2], first[1::2])
    assert_independent(first, rng.random(size))
    assert_independent(first, Generator(10).random(size))
    assert_independent(first, rng.at(0, 0).random(size))
    assert_independent(Generator(9).at(0, 1).random(size), Generator(10).at(0, 0).random(size))
    assert_independent(*rng.at([0, 1], 0).random((2, size)))
    assert_independent(*rng.at([0, 1], [1, 0]).random((2, size)))
    across_streams, across_steps = rng.at(streams, 3).random(), rng.at(3, streams).random()
    assert_independent(across_streams[::2], across_streams[1::2])
    assert_independent(across_steps[::2], across_steps[1::2])
    assert_independent(across_streams, across_steps)
    assert_independent(across_streams, rng.at(streams, 3).uniform())
    assert_independent(across_streams, stats.norm.cdf(rng.at(streams, 3).normal()))


def test_successive_samples_reuse_no_numbers():
    rng, weights = Generator(11), np.ones(10_000)
    calls = np.stack([rng.sample(weights, 1000) for _ in range(100)])
    triples = (calls[:, :-2] * 10**8 + calls[:, 1:-1] * 10**4 + calls[:, 2:]).ravel()
    assert len(np.unique(triples)) == len(triples)  # at any offset
    assert_counts(np.bincount(calls.ravel() // 100), np.ones(100))
