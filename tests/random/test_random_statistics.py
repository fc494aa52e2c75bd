"""The formulas give the distributions that they claim. Other tests tie every device to these bits.

The seeds are fixed, and each test would pass for all but about one seed in 10,000.
"""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
import sampler_formulas
from random_checks import FLOAT_TYPES
from scipy import special, stats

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


def assert_follows(x, distribution):
    """In a hundred bins of equal chance, and further ones in both tails."""
    __tracebackhide__ = True
    levels = np.concatenate([[1e-4, 1e-3], np.linspace(0, 1, 101)[1:-1], [0.999, 0.9999]])
    edges, info = distribution.ppf(levels), ml_dtypes.finfo(x.dtype)
    top = distribution.support()[1] * (1 - 2 * float(info.eps))
    assert_distribution(x, distribution, edges[(edges > 2 * float(info.tiny)) & (edges < top)])


def assert_counts_follow(k, distribution):
    __tracebackhide__ = True
    levels = np.concatenate([[1e-4, 1e-3], np.linspace(0, 1, 101)[1:-1], [0.999, 0.9999]])
    edges = np.unique(distribution.ppf(levels))
    edges = edges[distribution.sf(edges) > 1e-5]
    counts = np.bincount(np.searchsorted(edges, k), minlength=len(edges) + 1)
    assert_counts(counts, np.diff(distribution.cdf(edges), prepend=0, append=1))


def test_the_tests_of_fit_notice_a_parameter_that_is_two_percent_off():
    with pytest.raises(AssertionError):
        assert_follows(Generator(0).gamma(2.04, size=SIZE // 4), stats.gamma(2))
    with pytest.raises(AssertionError):
        assert_counts_follow(Generator(0).poisson(10.2, SIZE // 4), stats.poisson(10))


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_continuous_distributions_in_each_type(dtype):
    rng, size = Generator(12), SIZE // 4
    assert_distribution(rng.standard_normal(size, dtype), stats.norm(), np.linspace(-3, 3, 61))
    assert_follows(rng.exponential(3, size, dtype=dtype), stats.expon(scale=3))
    assert_follows(rng.gamma(0.4, 3, size, dtype=dtype), stats.gamma(0.4, scale=3))
    assert_follows(rng.beta(0.5, 0.7, size, dtype=dtype), stats.beta(0.5, 0.7))


@pytest.mark.parametrize("shape", [0.003, 0.1, 0.999, 1, 1.001, 2.5, 40, 1e5])
def test_gamma_and_beta(shape):
    rng = Generator(13)
    assert_follows(rng.gamma(shape, size=SIZE // 2), stats.gamma(shape))
    assert_follows(rng.beta(shape, 1.7, SIZE // 4), stats.beta(shape, 1.7))


def test_a_large_scale_brings_back_small_gamma_draws():
    """For a tiny shape a, x^a is uniform."""
    u = np.exp((np.log(Generator(14).gamma(0.002, 1e300, SIZE // 4)) - math.log(1e300)) * 0.002)
    edges = np.array([0, *np.linspace(0.1, 0.9, 41)]) / special.gamma(1.002)
    counts = np.bincount(np.searchsorted(edges[1:], u / special.gamma(1.002)))
    assert_counts(counts, np.diff(edges, append=1))


@pytest.mark.parametrize("unit", [5e-324, 1e-200, 1e-6])
def test_tiny_shapes_pick_a_corner_by_their_ratios(unit):
    rng, alpha = Generator(15), np.array([1, 2, 5])
    assert_counts(np.bincount(rng.dirichlet(alpha * unit, 100_000).argmax(axis=1)), alpha)
    assert_counts(np.bincount(rng.beta(unit, 3 * unit, 100_000) > 0.5), [3, 1])


def test_dirichlet_breaks_a_stick_into_independent_betas():
    x = Generator(16).dirichlet([0.3, 2, 1.5], SIZE // 4)
    first, second = stats.beta(0.3, 3.5), stats.beta(2, 1.5)
    rest = x[:, 1] / (x[:, 1] + x[:, 2])
    assert_follows(x[:, 0], first)
    assert_follows(rest, second)
    assert_independent(first.cdf(x[:, 0]), second.cdf(rest))


@pytest.mark.parametrize("lam", [0.01, 1, 9.99, 10, 14.05, 31.5, 1000, 1e7])
def test_poisson(lam):
    assert_counts_follow(Generator(17).poisson(lam, SIZE), stats.poisson(lam))


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.3), (19, 0.5), (20, 0.5), (23, 0.55), (60, 0.9), (10**4, 0.2), (10**9, 5e-9)]
)
def test_binomial(n, p):
    assert_counts_follow(Generator(18).binomial(n, p, SIZE), stats.binom(n, p))


def test_huge_parameters_give_normal_draws_down_to_the_last_digit():
    rng, size, edges = Generator(19), SIZE // 4, np.linspace(-3.5, 3.5, 71)
    for k, variance in (
        (rng.poisson(2.0**62, size) - 2**62, 2.0**62),
        (rng.binomial(2**62, 0.25, size) - 2**60, 2.0**62 * 3 / 16),
    ):
        assert_distribution(k / math.sqrt(variance), stats.norm(), edges)
        assert_counts(np.bincount(k % 64), np.ones(64))
    assert_distribution((rng.gamma(1e20, size=size) - 1e20) / 1e10, stats.norm(), edges)
    assert_counts_follow(rng.binomial(2**62, 2.0**-58, size), stats.poisson(16))
    assert_counts_follow(rng.binomial(2**62, 2.0**-60, size), stats.poisson(4))


def test_the_hat_lies_above_every_chance_and_the_squeeze_below():
    """That makes the rejection exact. A sample would not show a breach of one part in 1,000."""
    cases = [(mean, math.inf) for mean in (*np.arange(10, 40, 0.05), 1e2, 1e3, 1e5, 1e7)]
    cases += [(mean, n) for n in range(20, 60) for mean in np.linspace(10, n / 2, 15)]
    cases += [(n * p, n) for n in (200, 10**4, 10**7) for p in np.linspace(0.05, 0.5, 10)]
    for mean, n in cases:
        a, b, height, squeeze = sampler_formulas.hat(mean, mean / n)
        k = np.arange(max(mean - 5 * b, 0) // 1, min(mean + 6 * b, n) + 1)
        chance = stats.poisson.pmf(k, mean) if n == math.inf else stats.binom.pmf(k, n, mean / n)
        # Each count comes from an interval of u, whose ends and whose point nearest 0 matter.
        distance = abs(k - mean)
        for x in (distance + 0.5, np.maximum(distance - 0.5, 0)):
            middle = 2 * a + b / 2 + x
            edge = 0.5 - x / (middle + np.sqrt(middle**2 - 2 * b * x))
            accepted = chance * (a / edge**2 + b) / height
            assert accepted.max() < 1, (mean, n)
            assert accepted[edge >= 0.07].min() > squeeze, (mean, n)


def test_the_chances_of_counts_are_accurate():
    for n, p in ((20, 0.5), (45, 0.3), (10**6, 2e-5), (2**60, 0.25)):
        mean, deviation = n * p, math.sqrt(n * p)
        for k in {max(int(mean + z * deviation), 0) for z in np.linspace(-4, 3, 40)}:
            exponent, divisor = sampler_formulas.binomial_chance(n, k, mean, k - Fraction(mean))
            with mpmath.workdps(50):
                wanted = mpmath.binomial(n, k) * mpmath.mpf(p) ** k * (1 - mpmath.mpf(p)) ** (n - k)
            assert sampler_formulas.exp(-exponent) / divisor == pytest.approx(wanted, 1e-13, abs=0)


def test_choices_are_uniform_or_follow_their_weights():
    rng, p = Generator(20), np.array([0.5, 0, 0.125, 0.375])
    assert_counts(np.bincount(rng.choice(7, SIZE // 4)), np.ones(7))
    assert_counts(np.bincount(rng.choice(4, SIZE // 4, p=p)), p)
    triples = rng.at(np.arange(120_000), 0).choice(6, (120_000, 3), replace=False)
    is_distinct = [len(set(triple)) == 3 for triple in itertools.product(range(6), repeat=3)]
    assert_counts(np.bincount(triples @ [36, 6, 1], minlength=216), is_distinct)


def test_whitened_normal_vectors_have_independent_normal_parts():
    mean, cov = np.array([1, -2, 0.5]), np.array([[4, 1.2, -0.3], [1.2, 1, 0.1], [-0.3, 0.1, 0.25]])
    variances, directions = np.linalg.eigh(cov)
    x = Generator(21).multivariate_normal(mean, cov, SIZE // 4)
    z = ((x - mean) @ directions / np.sqrt(variances)).T
    for k in range(3):
        assert_distribution(z[k], stats.norm(), np.linspace(-3.5, 3.5, 71))
        assert_independent(stats.norm.cdf(z[k]), stats.norm.cdf(z[k - 1]))


def test_rejecting_methods_are_independent_of_neighbours_and_of_each_other():
    rng, size, gamma = Generator(22).at(0, 0), 200_000, stats.gamma(1.1)
    u = gamma.cdf(rng.gamma(1.1, size=size))
    assert_independent(u[::2], u[1::2])
    assert_independent(u, -np.expm1(-rng.exponential(size=size)))
    assert_independent(u, rng.beta(1, 1, size))
    assert_independent(
        stats.norm.cdf(rng.normal(size=size)), stats.norm.cdf(rng.standard_normal(size))
    )
