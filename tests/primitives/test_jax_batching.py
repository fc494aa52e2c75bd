"""jax.vmap of a direct call is one call on the whole batch, with the bits of a loop."""

import itertools

import function_oracle
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_bits
from jax_mode_tools import device, on, run
from samples import generator

import samebits as sb

LANES = 3  # also the size of other axes, so that a mix-up gives values and not only errors


def matmul_with(library):
    return lambda a, b, add: library.matmul(a, b, add=add)


def both(formula, *shapes):
    return formula(sb), formula(oracle), shapes


CASES = {
    "fma": both(lambda m: m.fma, (), (2, 3), (3,)),
    "a number": both(lambda m: lambda x: m.divide(np.float32(2), x, dtype=np.float16), (3,)),
    "exp": (sb.exp, lambda x: function_oracle.evaluate("exp", x), [()]),
    "sum": both(lambda m: m.sum, (2, 3)),
    "sum of a scalar": both(lambda m: m.sum, ()),
    "var": both(lambda m: lambda x: m.var(x, (0, -1), ddof=1, keepdims=True), (2, 3, 3)),
    "norm": both(lambda m: lambda x: m.norm(x, ord=1, axis=0), (3, 3)),
    "cumsum": both(lambda m: lambda x: m.cumsum(x, -2), (3, 3)),
    "flat cumsum": both(lambda m: m.cumsum, (2, 3)),
    "dot": (sb.dot, oracle.vecdot, [(3,), (3,)]),
    "vecdot": both(lambda m: lambda x, y: m.vecdot(x, y, axis=0), (3, 3), (3,)),
    "matrices": both(lambda m: m.matmul, (3, 3), (2, 3, 3)),
    "matrix and vector": both(matmul_with, (3, 3), (3,), (3,)),
    "vector and stack": both(matmul_with, (3,), (2, 3, 3), (3,)),
    "stack and vector": both(matmul_with, (2, 3, 3), (3,), ()),
    "vectors": both(matmul_with, (3,), (3,), ()),
}


def lanes_of(shape, position):
    values = generator("jax lanes", (position, *shape)).normal(size=(LANES, *shape))
    return values.astype(np.float32)


def loops(function, *arguments):
    return str(jax.make_jaxpr(function)(*arguments)).count("scan[")


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_vmap_over_each_choice_of_operands(platform):
    programs = []
    for name, (function, expected, shapes) in CASES.items():
        batches = [lanes_of(shape, k) for k, shape in enumerate(shapes)]
        for axes in list(itertools.product((0, None), repeat=len(shapes)))[:-1]:
            pairs = list(zip(batches, axes, strict=True))
            lanes = [[x[k if axis == 0 else 0] for x, axis in pairs] for k in range(LANES)]
            inputs = [x if axis == 0 else x[0] for x, axis in pairs]
            wanted = np.stack([expected(*lane) for lane in lanes])
            programs.append((f"{name} {axes}", jax.vmap(function, axes), inputs, wanted))
    names, functions, inputs, wanted = zip(*programs, strict=True)

    @jax.jit
    def together(inputs):
        return [function(*own) for function, own in zip(functions, inputs, strict=True)]

    with on(platform):
        assert not loops(together, inputs)
        for case in zip(run(together, inputs), wanted, names, strict=True):
            assert_bits(*case)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_eager_vmap_moves_numpy_lanes_to_the_device(platform):
    x = lanes_of((5,), 0)
    with on(platform):
        assert jax.vmap(sb.sum)(x).devices() == {device(platform)}
        assert_bits(jax.vmap(sb.dot, (0, None))(x, jnp.asarray(x[0])), oracle.matmul(x, x[0]))


def test_vmap_nests_and_passes_through_jit_and_grad():
    x, w = lanes_of((5,), 0), lanes_of((5,), 1)
    table = jax.vmap(jax.vmap(jax.jit(sb.dot), (None, 0)), (0, None))
    slopes = jax.vmap(jax.grad(lambda scale, row: sb.sum(sb.multiply(scale, row))), (None, 1))
    layer = jax.vmap(sb.nn.softmax)
    with on("cpu"):
        assert loops(table, x, w) + loops(slopes, w[0, 0], x) + loops(layer, x) == 0
        assert_bits(table(x, w), oracle.matmul(x, w.T))
        assert_bits(slopes(w[0, 0], x), oracle.sum(x, 0))
        assert_bits(jax.vmap(lambda row: sb.matmul(w, row))(x), oracle.matmul(x, w.T))
        assert_bits(jax.vmap(sb.sum)(x[:0]), np.zeros(0, np.float32))
