"""Gamma and its kin, counts, choices and normal vectors: their bits, supports and errors."""

import math
import re

import ml_dtypes
import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from random_checks import FLOAT_TYPES, check_draw, check_forced, check_seeded, generator
from samples import generator as numpy_generator

import samebits as sb
from samebits._arrays import to_numpy
from samebits._core import settings
from samebits._core.dtypes import FLOAT64
from samebits.random import Generator
from samebits.random._generator import FirstDraws
from samebits.random._vectors import transposed_factor

each_float = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)

SHAPES = np.array([5e-324, 1e-300, 1e-5, 0.02, 0.5, 1, 1.01, 3, 1e4, 1e18, 1e40, 1.7e308])
MEANS = np.array([0, 5e-324, 0.3, 9.999, 10, 13.7, 50, 1e5, 2.0**53, 9.2233720e18])
TRIALS = np.array([0, 1, 5, 20, 21, 45, 1000, 2**53 + 1, 2**63 - 1])
CHANCES = np.array([0, 5e-324, 1e-18, 0.004, 0.25, 0.26, 0.5, 0.51, 1 - 2**-53, 1])
COVARIANCE = np.array([[4, 1.2, -0.3], [1.2, 1, 0.1], [-0.3, 0.1, 0.25]])

CALLS = {
    "standard_normal": (),
    "exponential": (2.5,),
    "gamma": (0.8, 3),
    "beta": (0.5, 1.5),
    "dirichlet": ([0.1, 2, 0, 5],),
    "poisson": (11.5,),
    "binomial": (40, 0.6),
    "choice": (1000,),
    "multivariate_normal": ([1, 2, 3], COVARIANCE.tolist()),
}
each_call = pytest.mark.parametrize("method", CALLS)


# The formulas


@each_call
def test_every_library_follows_the_formulas(place, method):
    check_seeded(place, method, *CALLS[method], size=(3, 11))
    streams, steps = np.array([5, -1, 2**40]), np.array([0, 7, 7], np.uint8)
    ours, theirs = Generator(3).at(place(streams), steps), random_oracle.Draws(3, steps, streams)
    check_draw(place, ours, theirs, method, *CALLS[method], size=(3, 11))


def test_a_seed_may_lie_in_the_memory_of_the_device(place):
    seed, home = 2**62 + 12345, place(np.zeros(1))
    calls = {method: (*arguments, 5) for method, arguments in CALLS.items()}
    calls |= {"random": (5,), "uniform": (1, 2, 5), "normal": (1, 2, 5), "integers": (1, 99, 5)}
    calls |= {"bernoulli": (0.5, 99), "permutation": (9,), "sample": ([1, 2, 3], 9)}
    for method, arguments in calls.items():
        found = getattr(FirstDraws(place(np.array(seed)), home), method)(*arguments)
        assert_bits(found, getattr(Generator(seed), method)(*arguments), method)


@each_float
def test_extreme_shapes_follow_the_formulas(engine, dtype):
    column, with_zero, options = SHAPES[:, None], np.append(SHAPES, 0), {"dtype": dtype}
    check_seeded(engine, "exponential", with_zero, size=(3, 13), **options)
    check_seeded(engine, "gamma", with_zero[:, None], with_zero[::-1], size=(13, 13), **options)
    check_seeded(engine, "beta", column, SHAPES, size=(12, 12), **options)
    lines = np.stack([SHAPES, np.roll(SHAPES, 1), 0 * SHAPES, SHAPES], axis=1)
    check_seeded(engine, "dirichlet", lines, size=(2, 12), **options)


def test_extreme_counts_follow_the_formulas(engine):
    check_seeded(engine, "poisson", MEANS, size=(60, 10))
    check_seeded(engine, "binomial", TRIALS[:, None], CHANCES, size=(8, 9, 10))
    check_seeded(engine, "poisson", np.float16([3, 90]), size=(50, 2), dtype=np.uint8)
    check_seeded(engine, "binomial", np.float32([3, 127]), 0.9, size=(50, 2), dtype=np.int8)


def test_extreme_words_follow_the_formulas(engine):
    ends = [0, 2**12, 2**63 - 1, 2**63, 2**64 - 1]
    pairs = [word for a in ends for b in ends for word in (a, b)]
    for arguments in (("poisson", 9.9), ("poisson", 10), ("poisson", 1e18), ("binomial", 3, 0.3)):
        check_forced(engine, pairs, 64, *arguments, size=25)
    cells = [
        word for k in range(0, 50, 2) for end in ends for word in (*pairs[k : k + 2], end, end)
    ]
    for shape in (0.01, 1, 1.5, 1e30):
        check_forced(engine, cells, 64, "gamma", shape, size=125)
    check_forced(engine, ends, 64, "exponential", size=5)
    check_forced(engine, [0, 511, 512, 2**32 - 1], 32, "exponential", size=4, dtype=np.float32)


@each_call
def test_an_element_depends_on_neither_the_size_nor_the_threads(hardware, method):
    def draw(rng, size, **overrides):
        with settings.override(**overrides):
            return to_numpy(getattr(rng, method)(*CALLS[method], size=size))

    whole = draw(generator(hardware), 30_001, threads=3)
    assert_bits(draw(generator(hardware), 30_001, threads=1, simd="portable"), whole)
    assert_bits(draw(generator(hardware), 777), whole[:777])
    rows = draw(generator(hardware).at(range(50), 4), (50, 301), threads=3)
    assert_bits(draw(generator(hardware).at(37, 4), 100), rows[37, :100])


def test_an_element_does_not_depend_on_the_parameters_of_others():
    for method, own, others in (("gamma", 1.2, SHAPES), ("poisson", 12, MEANS)):
        mixed = np.resize(others, 2000)
        mixed[::2] = own
        alone = getattr(Generator(1), method)(own, size=2000)
        assert_bits(getattr(Generator(1), method)(mixed)[::2], alone[::2])


def test_shapes_are_numpys():
    ours, theirs, column = Generator(0), np.random.default_rng(0), np.ones((2, 1))
    table = np.arange(24).reshape(2, 3, 4)
    for method, arguments in (
        *CALLS.items(),
        ("gamma", (column, [1, 2, 3])),
        ("binomial", ([1, 2, 3], column / 2, (4, 2, 3))),
        ("poisson", (1, 0)),
        ("dirichlet", ([1, 2], (0, 3))),
        ("multivariate_normal", ([0], [[1]], (2, 0))),
        ("choice", (table,)),
        ("choice", (table, (5, 6), True, [0.5, 0.5, 0], -2)),
        ("choice", (table, (), False, None, 2, False)),
        ("choice", (["a", "bc"], 3)),
        ("choice", (["a", "bc"],)),
        ("choice", ([], 0)),
        ("choice", (0, (0, 2), False)),
    ):
        found, wanted = (np.asarray(getattr(rng, method)(*arguments)) for rng in (ours, theirs))
        assert (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind), method
    three = ours.at([1, 2, 3], 0)
    assert three.dirichlet([1, 1, 1]).shape == three.multivariate_normal([0] * 3, COVARIANCE).shape
    assert three.dirichlet(np.ones((3, 5))).shape == three.choice(np.eye(5)).shape == (3, 5)


def test_draws_work_under_jit_without_64_bit_types():
    jax = pytest.importorskip("jax")

    def draws(streams):
        rng = Generator(5).at(streams, 2)
        integers = [rng.poisson(11.5), rng.binomial(40, 0.6), rng.choice(9, (3, 4), False)]
        floats = ("gamma", "dirichlet", "multivariate_normal")
        integers.append(rng.choice([7, 8, 9], p=[0.1, 0.2, 0.7]))
        return integers + [getattr(rng, name)(*CALLS[name], dtype="float32") for name in floats]

    with jax.enable_x64(False):
        found = jax.jit(draws)(np.arange(3))
    for ours, wanted in zip(found, draws(np.arange(3)), strict=True):
        assert_bits(ours, wanted.astype(ours.dtype))


# Supports


@each_float
def test_continuous_draws_lie_inside_their_supports(dtype):
    rng, column, size = Generator(2), SHAPES[:, None], (300, 12, 12)
    for x in (
        rng.gamma(column, SHAPES, size, dtype=dtype),
        rng.exponential(SHAPES, size, dtype=dtype),
    ):
        assert ((x > 0) & np.isfinite(x)).all()
    pairs = np.stack(np.broadcast_arrays(column, SHAPES, 0), axis=-1)
    points = rng.dirichlet(pairs, size, dtype=dtype).astype(np.float64)
    for x in (rng.beta(column, SHAPES, size, dtype=dtype), points[..., :2]):
        assert ((x > 0) & (x < 1)).all()
    assert not points[..., 2].any()
    assert abs(points.sum(axis=-1) - 1).max() <= float(ml_dtypes.finfo(dtype).eps)
    assert rng.dirichlet([0, 1e-300], dtype=dtype).tolist() == [0, 1]
    assert rng.gamma([0, 1], [1, 0], dtype=dtype).tolist() == [0, 0]


def test_counts_lie_inside_their_supports():
    rng = Generator(3)
    k = rng.binomial(TRIALS[:, None], CHANCES, (2000, 9, 10))
    assert ((k >= 0) & (k <= TRIALS[:, None])).all()
    assert not k[..., 0].any()
    assert (k[..., -1] == TRIALS).all()
    k = rng.poisson(MEANS, (2000, 10))
    assert (k >= 0).all()
    assert (abs(k - MEANS) <= 12 * np.sqrt(MEANS)).all()


# Choices


@pytest.mark.parametrize(("population", "n"), [(1, 1), (7, 7), (600, 600), (601, 40), (2**63, 9)])
def test_distinct_choices_follow_the_shuffle(engine, population, n):
    chosen = check_seeded(engine, "choice", population, size=(n,), replace=False)
    assert len(set(chosen.tolist())) == n


@pytest.mark.parametrize("replace", [False, True])
def test_choices_take_entries_by_weight(place, replace):
    table, p = np.arange(24.0).reshape(2, 6, 2), np.float32([0, 1, 2, 0, 3, 4])
    check_seeded(place, "choice", 6, (2, 2), replace, p)
    if place.name not in ("cuda", "emulated"):  # those arrays cannot be indexed
        check_seeded(place, "choice", table, (2, 2), replace, p, 1)
        assert place.holds(Generator(0).choice(place(table)))
        assert place.holds(generator(place).choice([1.5, 2.5], 3))


# Covariances


def gram(order, rank, dtype=np.float64):
    x = numpy_generator(order, rank).standard_normal((order, rank)).astype(dtype)
    return sb.matmul(x, x.T)


def kernel_matrix(order, width):
    """A Gaussian process's, on which the recurrence without pivots meets negative numbers."""
    t = np.linspace(0, 1, order) / width
    return np.exp(-(np.subtract.outer(t, t) ** 2))


def with_noise(order):
    """Two of its variances are rounding errors, and no guide to the size of their rows."""
    cov = gram(order, order)
    cov[:2], cov[:, :2] = 1e-16, 1e-16
    cov[0, 0], cov[1, 1] = 1e-33, -1e-16
    return cov


def test_factors_follow_the_recurrence(engine):
    batch = np.stack([gram(5, rank) for rank in (9, 5, 4, 1, 0, 7)]).reshape(2, 3, 5, 5)
    others = gram(13, 20), gram(12, 5, np.float32), np.eye(2) > 0, with_noise(3), with_noise(10)
    for cov in (batch.transpose(1, 0, 3, 2), *others):
        found = transposed_factor(engine(cov), FLOAT64)
        assert_bits(found, random_oracle.transposed_factor(cov, np.float64))


def test_a_block_of_threads_gives_the_same_factor(place):
    for cov in (gram(270, 300), gram(270, 20)):
        assert_bits(transposed_factor(place(cov), FLOAT64), transposed_factor(cov, FLOAT64))


def test_a_definite_matrix_gets_its_cholesky_factor():
    cov = gram(40, 60)
    factor = transposed_factor(cov, FLOAT64).T
    np.testing.assert_allclose(factor, np.linalg.cholesky(cov), atol=1e-13)


def test_semidefinite_matrices_are_reproduced():
    scales = 10.0 ** np.arange(-100, 100, 10)
    for cov, error in (
        (kernel_matrix(200, 0.3), 1e-12),
        (kernel_matrix(200, 0.02), 1e-12),
        (kernel_matrix(100, 0.3).astype(np.float32), 1e-5),
        (gram(60, 30, np.float32), 1e-5),
        (gram(20, 7) * np.outer(scales, scales), 1e-13),
        (np.diag([1, 0, 2.0]), 1e-15),
    ):
        factor, deviations = transposed_factor(cov, FLOAT64), np.sqrt(np.diag(cov))
        assert (abs(factor.T @ factor - cov) <= error * np.outer(deviations, deviations)).all()


def test_a_posterior_that_is_certain_at_some_points_is_reproduced():
    prior = kernel_matrix(41, 0.3)
    posterior = prior - prior[:, ::10] @ np.linalg.solve(prior[::10, ::10], prior[::10])
    for cov in (posterior, with_noise(6)):
        factor = transposed_factor(cov, FLOAT64)
        np.testing.assert_allclose(factor.T @ factor, cov, rtol=0, atol=1e-13)


def test_draws_stay_in_the_range_of_a_singular_matrix():
    x = Generator(4).multivariate_normal([0, 0, 5], [[1, -2, 0], [-2, 4, 0], [0, 0, 0]], 1000)
    assert_bits(x[:, 1], -2 * x[:, 0])
    assert (x[:, 2] == 5).all()


@each_float
def test_means_and_covariances_broadcast(place, dtype):
    mean, cov = np.arange(6.0).reshape(2, 1, 3) / 7, np.stack([COVARIANCE, gram(3, 2)])
    check_seeded(place, "multivariate_normal", mean, cov, size=(2, 2), dtype=dtype)


def test_an_indefinite_matrix_passes_only_on_request():
    cov = [[1, 1.001], [1.001, 1]]
    lenient = Generator(0).multivariate_normal([0, 0], cov, tol=0.01)
    assert_bits(Generator(0).multivariate_normal([0, 0], cov, check_valid="ignore"), lenient)
    with pytest.warns(RuntimeWarning, match="not positive semidefinite") as caught:
        assert_bits(Generator(0).multivariate_normal([0, 0], cov, None, "warn"), lenient)
    assert caught[0].filename == __file__


# Errors


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("exponential", ([1, -1],), "scale = -1.0 at [1]. scale must be finite, and not negative"),
        ("gamma", ([1, math.nan],), "shape = nan and scale = 1.0 at [1]. shape must be finite"),
        ("gamma", (1, [1, math.inf]), "scale must be finite"),
        ("beta", ([1, 0], 2), "a = 0.0 and b = 2.0 at [1]. Both must be positive"),
        ("dirichlet", ([[1, 0], [0, 0]],), "at [1, 0]. Each line of alpha needs a positive entry"),
        ("dirichlet", ([0, -1],), "alpha = -1.0 at [1]. alpha must be finite"),
        ("poisson", ([-1e-300],), "lam must be finite, and not negative"),
        ("poisson", ([1, 9.3e18],), "at [1]. Counts fit int64 up to lam = 9.22337"),
        ("binomial", ([2.5], 0.5), "n must be a whole number"),
        ("binomial", ([-1], 0.5), "n = -1 and p = 0.5. n must be a whole number, and not negative"),
        ("binomial", ([2**63], 0.5), "Counts fit int64 up to n = 9223372036854775807"),
        ("binomial", (3, [0.5, math.nan]), "at [1]. p must be from 0 to 1"),
        ("choice", (2, 1, True, [1, -1]), "choice() got a negative weight: p[1] is -1"),
        ("choice", (3, 2, False, [1, 0, 0]), "from only 1 positive weight"),
        ("multivariate_normal", ([0, 0], [[1, 2], [2, 1]]), "a cov that is not positive semi"),
        ("multivariate_normal", ([0, 0], [[0, 1e-6], [1e-6, 1]]), "is not positive semidefinite"),
        ("multivariate_normal", ([0] * 3, [[1e9, 0, 0], [0, 1, 2], [0, 2, 1]]), "not positive"),
        ("multivariate_normal", ([0, 0], [np.eye(2), 1 - np.eye(2)]), "cov at [1] that is not"),
        ("multivariate_normal", ([0, 0], [[1, 0.5], [0, 1]]), "cov[0, 1] = 0.5, which is not its"),
        ("multivariate_normal", ([0, 0], [[1, 0], [0, -1]]), "cov[1, 1] = -1.0. A variance must"),
        ("multivariate_normal", ([0], [[math.inf]], 1, "ignore"), "A covariance must be finite"),
    ],
)
def test_bad_arrays_are_named_and_take_no_step(place, method, arguments, message):
    rng = generator(place)
    with pytest.raises(ValueError, match=re.escape(message)):
        getattr(rng, method)(*(place(np.array(x)) if type(x) is list else x for x in arguments))
    assert rng.state == Generator(0).state


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.gamma(-1), ValueError, "gamma() got shape = -1.0 and scale = 1.0."),
        (lambda rng: rng.gamma("1"), TypeError, "needs a real number or an array for shape"),
        (lambda rng: rng.gamma(np.array([1j])), TypeError, "real numbers"),
        (lambda rng: rng.beta([1, 2], [1, 2, 3]), ValueError, "cannot broadcast shapes"),
        (lambda rng: rng.beta(1, 1, dtype=int), TypeError, "must be a float type"),
        (lambda rng: rng.poisson(1, dtype=float), TypeError, "needs an integer dtype"),
        (lambda rng: rng.poisson(100, dtype="uint8"), ValueError, "Use a wider dtype"),
        (lambda rng: rng.binomial(128, 0.1, dtype="int8"), ValueError, "up to n = 127"),
        (lambda rng: rng.binomial(math.inf, 0.1), ValueError, "n must be a whole number"),
        (lambda rng: rng.binomial(2**64, 0.1), ValueError, "fit in 64 bits"),
        (lambda rng: rng.dirichlet(1.0), ValueError, "along the last axis of alpha"),
        (lambda rng: rng.dirichlet(np.ones((2, 3)), 4), ValueError, "leading axes of alpha"),
        (lambda rng: rng.at([1, 2], 0).dirichlet([1, 1], ()), ValueError, "must start with 2"),
        (lambda rng: rng.choice(0), ValueError, "a is empty"),
        (lambda rng: rng.choice(-1), ValueError, "from 0 to 2**63"),
        (lambda rng: rng.choice(2.5), TypeError, "an integer, a list or an array for a"),
        (lambda rng: rng.choice(3, (2, 2), False), ValueError, "cannot draw 4 of 3 entries"),
        (lambda rng: rng.choice(3, p=[1, 1]), ValueError, "p of shape (3,), not (2,)"),
        (lambda rng: rng.choice([1], axis=1), ValueError, "axis=1 for an array of shape (1,)"),
        (lambda rng: rng.multivariate_normal([0, 0], [1, 1]), ValueError, "got (2,) and (2,)"),
        (lambda rng: rng.multivariate_normal([0], [[1]], tol=-1), ValueError, "tol to be from 0"),
        (lambda rng: rng.multivariate_normal([0], [[1]], method="lu"), ValueError, "one of"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call(Generator(0))
