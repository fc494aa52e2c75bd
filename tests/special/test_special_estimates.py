"""The GPU's estimates of float32 results leave the formulas' bits as they are."""

import numpy as np
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator
from test_special import EDGES, grid, restated

from samebits._plans.cuda.plan_special import ESTIMATED
from samebits.special._evaluation import evaluate


@pytest.fixture(params=[name for name in PLACES if name in ("emulated", "cuda")])
def gpu(request):
    return PLACES[request.param]


def operands_of(name, count):
    """Of every size, and many where the estimates change their method."""
    rng = generator(name)
    with np.errstate(over="ignore"):
        edges = grid([*EDGES, 2, 16, 40, -40, 64, 65], 2).astype(np.float32)
    sizes = 2 ** rng.uniform(-149, 128, count) * rng.choice([1, 1, -1], count)
    x = np.concatenate([sizes, rng.uniform(-45, 45, count), rng.uniform(0, 3, count)])
    orders = {
        "polygamma": rng.choice([0, 1, 1, 1, 2, 3, 8, 30, 63], x.size),
        "hurwitz_zeta": 1 + 2 ** rng.uniform(-20, 6.2, x.size),
    }
    if name not in orders:
        return [np.concatenate([np.unique(edges), x], dtype=np.float32)]
    return [*np.concatenate([edges, [orders[name], x]], 1, dtype=np.float32)]


@pytest.mark.parametrize("name", ESTIMATED)
def test_they_have_the_bits_of_the_restated_formulas(gpu, name):
    operands = operands_of(name, 50)
    expected = restated(name, *operands, dtype=np.float32)
    assert_bits(evaluate(name, *map(gpu, operands)), expected, name)


@pytest.mark.parametrize("name", ESTIMATED)
def test_they_have_the_processors_bits(gpu, name):
    operands = operands_of(name, 20_000)
    assert_bits(evaluate(name, *map(gpu, operands)), evaluate(name, *operands), name)


def test_numbers_strides_and_broadcasts(gpu):
    x = generator(0).uniform(-1, 20, (45, 70)).astype(np.float32)
    for name, *operands in (
        ("gammaln", x.T),
        ("log_ndtr", x.ravel()[::-3]),
        ("digamma", x[3, 4, ...]),
        ("polygamma", 1, x),
        ("polygamma", 3, x[:, :50]),
        ("hurwitz_zeta", x[:, :1], x[0]),
        ("hurwitz_zeta", x, 2.5),
    ):
        placed = [gpu(a) if isinstance(a, np.ndarray) else a for a in operands]
        assert_bits(evaluate(name, *placed), evaluate(name, *operands), name)
