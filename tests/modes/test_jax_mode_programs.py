"""Whole programs in plain JAX, with one answer on every device."""

import functools

import jax
import jax.numpy as jnp
import jax_training
import numpy as np
import oracle
import pytest
import scipy.special
from checks import assert_bits
from jax import lax
from jax.experimental.sparse import BCOO, BCSR
from jax_mode_tools import mode, on, run
from samples import generator

import samebits as sb
from samebits._apps.demo.cg import _SEED, _reported_system
from samebits._apps.demo.inputs import Inputs

everywhere = pytest.mark.parametrize("platform", ["cpu", "cuda"])


@everywhere
def test_the_division_case(platform):
    z = np.r_[
        np.float32([0.0526315718889236, 0.987654321, 1e-13]), Inputs(1).positive_float32(9999)
    ]
    with mode(platform):
        x, y = jnp.asarray(z), jnp.asarray(z[::-1])
        assert_bits(x / x, np.ones_like(z))
        assert_bits(x / y, z / z[::-1])
        assert_bits(jnp.sqrt(x), np.sqrt(z))


@everywhere
def test_the_cg_case(platform):
    def solve(a, b, diagonal):
        return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b, tol=1e-13, M=lambda r: r / diagonal)[
            0
        ]

    with mode(platform, x64=True):
        system = _reported_system(Inputs(_SEED))
        a = BCSR.from_scipy_sparse(system.a.tocsr())
        x = run(solve, a, system.b, system.a.diagonal())
    assert np.linalg.norm(system.a @ x - system.b) < 2e-13 * np.linalg.norm(system.b)
    assert sb.fingerprint(x)[:16] == "00c2e13cc64c3a9d"


@everywhere
def test_equal_sparse_rows_give_equal_sums(platform):
    places = Inputs(2).permutation(50_000)
    indices = np.stack(np.divmod(places, 10_000), 1)
    with mode(platform, x64=True):
        a = BCOO((1 / (indices[:, 1] + 1), indices), shape=(5, 10_000))
        assert (a @ np.ones(10_000)).tolist() == [9.787606036044382] * 5


@everywhere
def test_choice_never_draws_a_zero_weight(platform):
    """Stock JAX draws some from these weights even on the CPU."""
    count = 1 << 20
    weights = Inputs(3).uniform(count).astype(np.float32) * (Inputs(4).uniform(count) < 0.5)

    def draw(weights):
        return jax.random.choice(jax.random.key(0), count, (200_000,), p=weights)

    if platform == "cpu":
        with on("cpu"):
            assert not weights[run(draw, weights)].all()
    with mode(platform):
        drawn = run(draw, weights)
    assert weights[drawn].all()
    assert sb.fingerprint(drawn)[:16] == "9a7dddeb01716db0"


@everywhere
def test_training_gives_the_committed_weights(platform):
    with mode(platform):
        weights, losses = run(lambda: jax_training.train(20, jax_training.Size()))
    assert losses[0] > 2 > 0.5 > losses[-1]
    newer = jax.__version_info__ >= (0, 12)  # its derivative of erfc is another formula
    assert sb.fingerprint(weights)[:16] == ("53e9ab1e93f51ced" if newer else "5805d42b08a27c07")


def test_keys_keep_their_meaning():
    def draw():
        key = jax.random.key(7)
        uniform = jax.random.uniform(
            key, (999,), minval=np.nextafter(np.float32(-1), np.float32(0))
        )
        return jax.random.uniform(key, (999,)), uniform, jax.random.normal(key, (999,))

    with on("cpu"):
        stock = run(draw)
    with mode():
        unit, uniform, normal = run(draw)
    assert_bits(unit, stock[0])
    np.testing.assert_allclose(normal, stock[2], rtol=1e-5)
    np.testing.assert_allclose(normal, 2**0.5 * scipy.special.erfinv(uniform.astype(float)), 3e-7)


def test_gamma_variates_are_committed():
    with mode():
        drawn = run(lambda a: jax.random.gamma(jax.random.key(0), a), np.float32([0.3, 1, 25]))
    assert sb.fingerprint(drawn)[:16] == "c435b0837f39975d"


def test_eager_code_and_every_transformation_agree():
    rows = (Inputs(6).uniform(60).reshape(3, 20) - 0.5).astype(np.float32)

    def cubes(x):
        return jnp.sum(x * x * x)

    def in_a_loop(rows):
        def body(state):
            i, totals = state
            return i + 1, totals.at[i].set(lax.cond(i >= 0, cubes, jnp.sum, jnp.asarray(rows)[i]))

        return lax.while_loop(lambda state: state[0] < 3, body, (0, jnp.zeros(3)))[1]

    expected, square = oracle.sum(rows * rows * rows, 1), rows * rows
    with mode():
        assert_bits(np.array([cubes(jnp.asarray(row)) for row in rows]), expected)
        for whole in (jax.jit(jax.vmap(cubes)), lambda x: lax.map(cubes, x), in_a_loop):
            assert_bits(whole(rows), expected)
        assert_bits(jax.jit(jax.vmap(jax.grad(cubes)))(rows), square + square + square)


def test_a_traced_call_off_the_default_device_names_the_way_out():
    x = jax.device_put(np.float32([1e30, 1, -1e30]), jax.devices("cpu")[0])
    with on("cuda"), pytest.raises(Exception, match=r"jax\.default_device"):
        run(sb.sum, x)
    with on("cpu"):
        assert run(sb.sum, x) == 1


def test_direct_calls_work_inside_the_mode():
    x = np.float32([1e30, 1, -1e30])
    with mode():
        assert jax.jit(lambda x: sb.sum(x) + 1)(x) == 2


def _from_the_left(*matrices):
    return functools.reduce(sb.matmul, matrices)


CHAINS = {
    "einsum": lambda *m: jnp.einsum("ab,bc,cd,de->ae", *m),
    "optimal": lambda *m: jnp.einsum("ab,bc,cd,de->ae", *m, optimize="optimal"),
    "multi_dot": lambda *m: jnp.linalg.multi_dot(m),
}


def _chain():
    rng = generator("jax chain")
    shapes = (64, 8), (8, 32), (32, 16), (16, 2)
    return [rng.standard_normal(shape).astype(np.float32) for shape in shapes]


@everywhere
@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_of_products_goes_from_the_left_whatever_the_batch(platform, chain):
    x, *weights = _chain()
    expected = _from_the_left(x, *weights)
    with mode(platform):
        assert_bits(CHAINS[chain](x, *weights), expected)
        assert_bits(run(CHAINS[chain], x[:1], *weights), expected[:1])
    with on(platform):
        assert_bits(run(sb.reproducible()(CHAINS[chain]), x, *weights), expected)


def test_einsum_keeps_an_order_that_it_is_given_and_its_own_outside_the_block():
    a, b, c, d = _chain()
    product = functools.partial(jnp.einsum, "ab,bc,cd,de->ae", a, b, c, d)
    cheapest = jnp.einsum_path("ab,bc,cd,de->ae", a, b, c, d)[0]
    with mode():
        assert_bits(product(optimize=False), sb.matmul(sb.matmul(a, b), sb.matmul(c, d)))
        assert_bits(product(optimize=cheapest), sb.matmul(a, sb.matmul(b, sb.matmul(c, d))))
    assert jnp.einsum_path("ab,bc,cd,de->ae", a, b, c, d)[0] == cheapest
