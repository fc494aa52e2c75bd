"""An operation that PyTorch and JAX both have as one step gives the same bits in both modes."""

import numpy as np
import oracle
import pytest
from places import PLACES
from samples import generator

import samebits as sb
from samebits._arrays import to_numpy
from samebits._primitives.registry import curves

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402

TYPES = ["float16", "bfloat16", "float32", "float64"]
JAX_NAMES = {name: own.jax_name or name for name, own in curves().items()}
JAX_NAMES |= {"erfinv": "erf_inv", "lgamma": "lgamma", "digamma": "digamma"}
JAX_NAMES |= {"add": "add", "sub": "sub", "mul": "mul", "fmod": "rem"}
BINARY = ("add", "atan2", "divide", "fmod", "mul", "pow", "sub")
ELEMENTWISE = [x for x, own in JAX_NAMES.items() if hasattr(torch, x) and hasattr(lax, own)]
INDEX = np.arange(24) % 5
WHOLE = {
    "sum": (lambda x, y: x.sum(1), lambda x, y: lax.reduce_sum(x, (1,))),
    "cumsum": (lambda x, y: x.cumsum(1), lambda x, y: lax.cumsum(x, 1)),
    "matmul": (lambda x, y: x @ y.T, lambda x, y: lax.dot(x, y.T)),
    "index_add": (
        lambda x, y: x.index_add(0, torch.tensor(INDEX, device=x.device), y),
        lambda x, y: x.at[INDEX].add(y),
    ),
    "convolution": (
        lambda x, y: torch.conv1d(x[None], y[None, :, :3]),
        lambda x, y: lax.conv(x[None], y[None, :, :3], (1,), "VALID"),
    ),
}


def values(dtype, seed):
    """Every number of a 16-bit type; otherwise any patterns, and as many of moderate size."""
    dtype, rng = oracle.FORMATS[dtype].dtype, generator(seed)
    if dtype.itemsize == 2:
        return rng.permutation(2**16).astype(np.uint16).view(dtype)
    special = rng.choice([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 705], 200)
    moderate = np.concatenate([rng.standard_normal(3000), special]).astype(dtype)
    return np.concatenate([moderate, np.frombuffer(rng.bytes(2000 * dtype.itemsize), dtype)])


@pytest.fixture(params=["cpu", *["cuda"] * ("jax-cuda" in PLACES)])
def compare(request):
    def run(in_torch, in_jax, *operands):
        ours, theirs = (PLACES[f"{name}-{request.param}"] for name in ("torch", "jax"))
        with theirs.activated(), sb.reproducible():
            found = in_torch(*map(ours, operands)), jax.jit(in_jax)(*map(theirs, operands))
        assert not sb.diff(*map(to_numpy, found))

    return run


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(compare, name, dtype):
    operands = [values(dtype, seed) for seed in range(1 + (name in BINARY))]
    compare(getattr(torch, name), getattr(lax, JAX_NAMES[name]), *operands)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", WHOLE)
def test_sums_and_products(compare, name, dtype):
    operands = generator().standard_normal((2, 24, 50)).astype(oracle.FORMATS[dtype].dtype)
    compare(*WHOLE[name], *operands)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_many_factors(compare, dtype):
    x = generator().standard_normal((3, 37)).astype(dtype)
    compare(lambda x: x.prod(1), lambda x: x.prod(1), x)
    compare(lambda x: x.cumprod(1), lambda x: x.cumprod(1), x)


def test_no_function_is_left_out():
    assert JAX_NAMES.keys() - {*ELEMENTWISE} <= {"cbrt", "exp10", "hypot", "log10", "log2"}
