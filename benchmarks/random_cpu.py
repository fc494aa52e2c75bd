"""Random draws beside NumPy's on two threads. Arguments keep only rows that contain them."""

import os
import sys
from functools import partial

os.environ["SAMEBITS_NUM_THREADS"] = "2"

import numpy as np
from timing import Row, report

import samebits as sb

SIZE = 10**7


def probabilities(shape, dtype):
    """Half of them are zero."""
    weights = np.maximum(np.random.default_rng(0).standard_normal(shape), 0)
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(dtype)


def choose_from_each(peer, rows, **options):
    return [peer.choice(len(row), p=row, **options) for row in rows]


def distribution_rows(ours, peer):
    size = SIZE // 5
    varied, cov = np.linspace(0.2, 30, size), (np.eye(64) + 1) / 2
    peer.shuffle(varied)
    for name, method, arguments, target in (
        *((f"gamma, shape {a}", "gamma", (a, 1, size), 1.5) for a in (0.3, 1, 2.5, 100)),
        ("gamma, an array of shapes", "gamma", (varied,), 1.5),
        *((f"poisson, mean {lam:,}", "poisson", (lam, size), 1.5) for lam in (1, 8, 12, 10**6)),
        ("poisson, an array of means", "poisson", (varied,), 1.5),
        ("exponential", "exponential", (1, size), None),
        ("beta(0.5, 0.5)", "beta", (0.5, 0.5, size), None),
        ("beta(2, 3)", "beta", (2, 3, size), None),
        ("dirichlet, 10 components", "dirichlet", (varied[:10], size // 10), None),
        ("binomial(10, 0.3)", "binomial", (10, 0.3, size), None),
        ("binomial(1000, 0.3)", "binomial", (1000, 0.3, size), None),
        ("choice, 10^6 distinct of 10^12", "choice", (10**12, 10**6, False), None),
        ("multivariate_normal, 64 components", "multivariate_normal", (cov[0], cov, 2**15), None),
    ):
        yield Row(
            name, *(partial(getattr(rng, method), *arguments) for rng in (ours, peer)), target
        )


def rows():
    ours, peer = sb.random.Generator(1), np.random.default_rng(1)
    yield from distribution_rows(ours, peer)
    for dtype in ("float32", "float64"):
        yield Row(
            f"random, {dtype}",
            partial(ours.random, SIZE, dtype),
            partial(peer.random, SIZE, dtype),
            1.0,
        )
        yield Row(
            f"uniform, {dtype}",
            partial(ours.uniform, -1, 3, SIZE, dtype=dtype),
            partial(peer.random, SIZE, dtype),
            1.0,
        )
        yield Row(
            f"normal, {dtype}",
            partial(ours.normal, size=SIZE, dtype=dtype),
            partial(peer.standard_normal, SIZE, dtype),
            1.5,
        )
        for length in (50, 2**22):
            p = probabilities(length, dtype)
            yield Row(
                f"sample, 10^7 from {length:,}, {dtype}",
                partial(ours.sample, p, SIZE),
                partial(peer.choice, length, SIZE, p=p),
                1.0,
            )
        p = probabilities((256, 50_257), dtype)
        yield Row(
            f"sample, one from each of 256 x 50,257, {dtype}",
            partial(ours.sample, p, 1),
            partial(choose_from_each, peer, p),
            1.0,
        )
    yield Row(
        "sample without replacement, 5 from each of 256 x 50,257",
        partial(ours.sample, p, 5, replace=False),
        partial(choose_from_each, peer, p, size=5, replace=False),
        None,
    )
    walkers, loc = ours.at(np.arange(4096), 0), np.zeros(SIZE)
    for name, call, other in (
        (
            "normal, 4,096 streams x 24",
            partial(walkers.normal, size=(4096, 24)),
            partial(peer.normal, size=(4096, 24)),
        ),
        ("normal, an array for loc", partial(ours.normal, loc), partial(peer.normal, loc)),
        ("integers", partial(ours.integers, 0, 1000, SIZE), partial(peer.integers, 0, 1000, SIZE)),
        ("bernoulli", partial(ours.bernoulli, 0.1, SIZE), lambda: peer.random(SIZE, "f") < 0.1),
        ("permutation", partial(ours.permutation, SIZE), partial(peer.permutation, SIZE)),
        ("small call, 100 uniforms", partial(ours.random, 100), partial(peer.random, 100)),
    ):
        yield Row(name, call, other, None)


if __name__ == "__main__":
    report(rows(), sys.argv[1:], rounds=3, pause=0.002)
