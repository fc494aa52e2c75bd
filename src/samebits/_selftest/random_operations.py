"""How the known answers of random draws call samebits.

A row's inputs are shaped into valid arguments on the host. tools/known_answers/random.py runs the
same functions on the oracle, through `operations`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits._arrays import like, to_numpy
from samebits.random import Generator
from samebits.random._forced import forced

SEED = 0xFEDCBA9876543210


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
    return {call.__name__: call for call in calls}


OPERATIONS = operations(
    lambda seed, home: Generator(seed, like=home),
    lambda seed, streams, step: Generator(seed).at(streams, step),
    forced,
)
