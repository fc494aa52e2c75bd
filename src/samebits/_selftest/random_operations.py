"""How the known answers of random draws call samebits.

A row's inputs are shaped into valid arguments on the host. tools/known_answers/random.py runs the
same functions on the oracle, through `operations`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits._arrays import like, to_numpy
from samebits._core.dtypes import resolve
from samebits.random import Generator
from samebits.random._forced import forced
from samebits.random._slopes import slopes
from samebits.random._vectors import transposed_factor

SEED = 0xFEDCBA9876543210

# Parameters on both sides of each change of method. A row's bytes pick among them.
SHAPES = (1e-300, 1e-4, 0.01, 0.3, 0.999, 1.0, 1.1, 2.5, 7.0, 90.0, 5000.0, 1e9, 1e300)
MEANS = (0.0, 1e-3, 0.7, 4.0, 9.99, 10.0, 11.3, 14.0, 25.5, 400.0, 1e6, 3e12, 9e18)
TRIALS = (0, 1, 7, 19, 20, 21, 33, 60, 500, 10**6, 2**53 + 1, 2**63 - 1)
CHANCES = (0.0, 1e-18, 1e-5, 0.02, 0.25, 0.3, 0.45, 0.5, 0.55, 0.9, 1.0)


def _picked(table: Sequence[float], picks: Any) -> Any:
    return like(picks, np.array(table)[to_numpy(picks) % len(table)])


def _gram(x: Any) -> Any:
    """x x' for bytes x, which is exact. It is singular if x has fewer columns than rows."""
    rows = to_numpy(x).astype(np.int64)
    return like(x, (rows[..., :, None, :] * rows[..., None, :, :]).sum(axis=-1).astype(np.float64))


def _not_negative(x: Any) -> Any:
    """Zeros in place of negative elements, and at least one positive element in each line."""
    host = to_numpy(x).copy()
    bits = host.view(f"u{host.itemsize}")
    if host.dtype.kind not in "ub":
        bits[bits >> (8 * host.itemsize - 1) == 1] = 0
    bits[..., bits.shape[-1] // 2] |= 1
    return like(x, host)


def operations(
    stateful: Callable[[int, Any], Any],
    addressed: Callable[[int, Any, Any], Any],
    from_words: Callable[[Sequence[int], int, Any], Any],
    slopes: Callable[..., Any],
    transposed_factor: Callable[[Any, Any], Any],
) -> dict[str, Callable[..., Any]]:
    def draws(streams: Any, length: int) -> tuple[Any, tuple[int, ...]]:
        """One label is a seed, and several are streams; signed ones are their own steps too."""
        if streams.shape == (1,):
            return stateful(int(to_numpy(streams)[0]), streams), (length,)
        step = streams if streams.dtype.kind == "i" else 5
        return addressed(SEED, streams, step), (streams.shape[0], length)

    def random(streams: Any, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.random(size, dtype)

    def uniform(streams: Any, high: Any = 0.1, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.uniform(-3, high, size, dtype=dtype)

    def normal(streams: Any, loc: Any = 0.25, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.normal(loc, 1.1, size, dtype=dtype)

    def standard_normal(streams: Any, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.standard_normal(size, dtype)

    def exponential(streams: Any, picks: Any = None, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.exponential(1.7 if picks is None else _picked(SHAPES, picks), size, dtype=dtype)

    def gamma(streams: Any, picks: Any = None, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.gamma(1.1 if picks is None else _picked(SHAPES, picks), 0.7, size, dtype=dtype)

    def beta(streams: Any, a: Any, b: Any, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.beta(_picked(SHAPES, a), _picked(SHAPES, b), size, dtype=dtype)

    def dirichlet(streams: Any, picks: Any, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.dirichlet(_picked(SHAPES[:-2], picks), size, dtype=dtype)

    def poisson(streams: Any, picks: Any = None, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.poisson(12.5 if picks is None else _picked(MEANS, picks), size, dtype=dtype)

    def binomial(streams: Any, n: Any, p: Any, *, length: int) -> Any:
        rng, size = draws(streams, length)
        return rng.binomial(_picked(TRIALS, n), _picked(CHANCES, p), size)

    def choice(streams: Any, p: Any = None, *, a: int, length: int, replace: int) -> Any:
        rng, size = draws(streams, length)
        return rng.choice(a, size, replace, None if p is None else _not_negative(p))

    def multivariate_normal(streams: Any, mean: Any, x: Any, *, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.multivariate_normal(mean, _gram(x), size, dtype=dtype)

    def covariance_factor(x: Any, *, dtype: Any) -> Any:
        return transposed_factor(_gram(x), dtype)

    def draw_slopes(a: Any, x: Any, b: Any = None) -> Any:
        """At draws from a sixteenth of the mean to nearly twice it."""
        shapes = to_numpy(_picked(SHAPES[1:-1], a))
        near = shapes * ((to_numpy(x) + 8.0) / 136)
        if b is None:
            return slopes(like(a, shapes), like(a, near))
        others = to_numpy(_picked(SHAPES[1:-1], b))
        return slopes(*(like(a, y) for y in (shapes, near / (near + others), shapes + others)))

    def integers(streams: Any, low: Any = 3, *, high: int, length: int, dtype: Any) -> Any:
        rng, size = draws(streams, length)
        return rng.integers(low, high, size, dtype)

    def bernoulli(streams: Any, p: Any = None, *, length: int) -> Any:
        rng, size = draws(streams, length)
        return rng.bernoulli(0.3 if p is None else _not_negative(p), size)

    def permutation(streams: Any, *, length: int) -> Any:
        return draws(streams, length)[0].permutation(length)

    def sample(streams: Any, weights: Any, *, n: int, replace: int = 1) -> Any:
        return draws(streams, n)[0].sample(_not_negative(weights), n, replace=replace)

    def normal_tails(words: Any, *, dtype: Any) -> Any:
        bits = 8 * words.dtype.itemsize
        small = [word >> k % bits for k, word in enumerate(to_numpy(words).tolist())]
        return from_words(small, bits, words).normal(size=len(small), dtype=dtype)

    def bernoulli_ties(word: Any) -> Any:
        digit = int(to_numpy(word)[0])
        return from_words([digit] * 32, 32, word).bernoulli((digit + 0.4) / 2**32, 32)

    def sample_edges(weights: Any) -> Any:
        """Eight copies of the weights put an edge at every multiple of 2^61."""
        copies = like(weights, np.tile(to_numpy(_not_negative(weights)), 8))
        words = [((k << 61) + step) % 2**64 for k in range(8) for step in (-1, 0, 1)]
        return from_words(words, 64, weights).sample(copies, len(words))

    calls: list[Callable[..., Any]] = [random, uniform, normal, integers, bernoulli, permutation]
    calls += [sample, normal_tails, bernoulli_ties, sample_edges]
    calls += [standard_normal, exponential, gamma, beta, dirichlet, poisson, binomial, choice]
    calls += [multivariate_normal, covariance_factor, draw_slopes]
    return {call.__name__: call for call in calls}


OPERATIONS = operations(
    lambda seed, home: Generator(seed, like=home),
    lambda seed, streams, step: Generator(seed).at(streams, step),
    forced,
    slopes,
    lambda cov, dtype: transposed_factor(cov, resolve(dtype)),
)
