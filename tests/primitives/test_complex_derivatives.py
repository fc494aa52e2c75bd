"""Each framework gets complex gradients by its own convention, so each is its own reference."""

import numpy as np
import pytest
import scipy.sparse
from checks import assert_bits
from complex_checks import complex_sample
from places import PLACES

import samebits as sb

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")

X, Y = (complex_sample("argument", np.complex128, (3, 3), seed) for seed in (0, 1))
SPARSE = sb.sparse.prepare(scipy.sparse.csr_array(Y))

# Ours, and the same in the framework's own operations. Some broadcast, to sum a gradient.
CASES = {
    "subtract": (lambda x, y: sb.subtract(x, y[0]), lambda _, x, y: x - y[0]),
    "multiply": (lambda x, y: sb.multiply(x, y[0]), lambda _, x, y: x * y[0]),
    "number": (lambda x, y: sb.fma(x, 2 - 1j, y), lambda _, x, y: x * (2 - 1j) + y),
    "divide": (lambda x, y: sb.divide(x, y[0]), lambda _, x, y: x / y[0]),
    "abs": (lambda x, y: sb.multiply(sb.abs(x), y), lambda _, x, y: abs(x) * y),
    "mean": (lambda x, y: sb.mean(sb.add(x, y), 0), lambda _, x, y: (x + y).mean(0)),
    "var": (
        lambda x, y: sb.var(sb.add(x, y), ddof=1),
        lambda xp, x, y: xp.var(x + y, correction=1),
    ),
    "std": (lambda x, y: sb.std(sb.add(x, y), 1), lambda xp, x, y: xp.std(x + y, 1, correction=0)),
    **{
        f"norm {p}": (
            lambda x, y, p=p: sb.norm(sb.add(x, y), ord=p, axis=0),
            lambda xp, x, y, p=p: xp.linalg.norm(x + y, p, 0),
        )
        for p in (1, 2, np.inf)
    },
    "dot": (lambda x, y: sb.dot(x[0], y[1]), lambda _, x, y: (x[0] * y[1]).sum()),
    "vecdot": (lambda x, y: sb.vecdot(x[0], y), lambda _, x, y: (x[0].conj() * y).sum(-1)),
    "cumsum": (lambda x, y: sb.cumsum(sb.add(x, y), 1), lambda _, x, y: (x + y).cumsum(1)),
    "index_add": (lambda x, y: sb.index_add(x[:1], [0, 0, 0], y), lambda _, x, y: x[:1] + y.sum(0)),
    "matmul": (lambda x, y: sb.matmul(x, y, add=x), lambda _, x, y: (x + 0j) @ (y + 0j) + x),
    "sparse": (
        lambda x, y: sb.matmul(SPARSE, x, add=y),
        lambda xp, x, y: xp.asarray(Y) @ (x + 0j) + y,
    ),
}
OPERANDS = [(X, Y), (X.real.copy(), Y), (X, Y.real.copy())]


def weights_for(result):
    weights = np.resize(Y.T, result.shape)
    return weights if "complex" in str(result.dtype) else weights.real.copy()


@pytest.mark.parametrize("name", CASES)
def test_pytorch(name):
    ours, theirs = CASES[name]
    for operands in OPERANDS:
        leaves = [torch.tensor(x, requires_grad=True) for x in operands]
        results = ours(*leaves), theirs(torch, *leaves)
        g = torch.tensor(weights_for(results[0]))
        torch.testing.assert_close(*(torch.autograd.grad(out, leaves, g) for out in results))


@pytest.mark.parametrize("name", CASES)
def test_jax(name):
    def pulled_back(function):
        def gradients(*operands):
            out, pull = jax.vjp(function, *operands)
            return pull(jax.numpy.asarray(weights_for(out)))

        return jax.jit(lambda every: [gradients(*operands) for operands in every])(OPERANDS)

    ours, theirs = CASES[name]
    with PLACES["jax-cpu"].activated(), jax.default_device("cpu"):  # beside the sparse matrix
        both = map(pulled_back, (ours, lambda x, y: theirs(jax.numpy, x, y)))
        for found, right in zip(*map(jax.tree.leaves, both), strict=True):
            np.testing.assert_allclose(found, right, rtol=1e-11, strict=True)


def test_second_derivatives_in_pytorch():
    leaves = [torch.tensor(x[:2, :2], requires_grad=True) for x in (X, Y)]
    assert torch.autograd.gradgradcheck(lambda x, y: sb.abs(sb.vecdot(x, sb.divide(x, y))), leaves)


@pytest.mark.parametrize("name", CASES)
def test_batches_have_the_bits_of_their_lanes_without_64_bit_types(name):
    ours = CASES[name][0] if name != "sparse" else sb.matmul
    x, y = np.stack([X, Y]).astype(np.complex64), Y.astype(np.complex64)
    batched = jax.jit(jax.vmap(ours, (0, None)))(x, y)
    assert_bits(batched, np.stack([ours(lane, y) for lane in x]))
