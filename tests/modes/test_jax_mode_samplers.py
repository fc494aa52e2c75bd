"""JAX's own samplers under `reproducible`."""

import jax
import numpy as np
import pytest
from checks import assert_bits
from jax import random
from jax_mode_tools import mode, on, run
from scipy import stats

SIZE = 4000
SAMPLERS = {
    "gamma": (lambda key: random.gamma(key, 0.7, (SIZE,)), stats.gamma(0.7)),
    "beta": (lambda key: random.beta(key, 0.7, 2.0, (SIZE,)), stats.beta(0.7, 2)),
    "dirichlet": (
        lambda key: random.dirichlet(key, np.float32([1, 2, 3]), (SIZE,))[:, 0],
        stats.beta(1, 5),
    ),
    "poisson": (lambda key: random.poisson(key, 30.0, (SIZE,)), stats.poisson(30)),
    "binomial": (lambda key: random.binomial(key, 90.0, 0.3, (SIZE,)), stats.binom(90, 0.3)),
}


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_have_their_distributions_and_the_bits_of_the_cpu(name, platform):
    sampler, law = SAMPLERS[name]

    def draw():
        return sampler(random.key(0))

    with mode(platform):
        drawn = run(draw)
    edges = np.unique(law.ppf(np.linspace(0, 1, 21)[1:-1]))
    shares = np.diff(law.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, drawn)), shares * SIZE).pvalue > 1e-5
    if platform != "cpu":
        with mode("cpu"):
            assert_bits(drawn, run(draw))


def test_gamma_draws_have_their_gradients():
    slopes = jax.grad(lambda a: random.gamma(random.key(0), a).sum())
    shapes = np.float32([0.3, 1, 25])
    with on("cpu"):
        stock = run(slopes, shapes)
    with mode():
        np.testing.assert_allclose(run(slopes, shapes), stock, rtol=1e-4)
