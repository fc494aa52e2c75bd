"""Times JAX programs under reproducible() against stock JAX, on JAX's default device.

python benchmarks/jax_mode.py [WORD ...] runs the rows whose names hold one of the words.
"""

import sys
import time
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jax import lax
from jax.experimental.sparse import BCOO, BCSR
from timing import Row, record, report

import samebits as sb

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import jax_training

ON_GPU = jax.default_backend() == "gpu"
FLAX_STEP = "Flax step, one attention layer of 32, 8 x 16 tokens"
SINE_SCAN = "scan of 1,000 steps with a sine and a sum, 4,096 lanes"
TARGETS = {SINE_SCAN: 2} if ON_GPU else {FLAX_STEP: 4}
rng = np.random.default_rng(0)


def normal(*shape):
    return jnp.asarray(rng.standard_normal(shape, np.float32))


def conv_loss(kernel, x):
    y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
    return lax.reduce_window(
        jax.nn.relu(y), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
    ).sum()


def solve(a, b):
    return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b, tol=0, maxiter=10)[0]


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(64, 32)(tokens)
        x += nn.SelfAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
        x += nn.Dense(32)(nn.gelu(nn.Dense(128)(nn.LayerNorm()(x))))
        return nn.Dense(64)(x)


class Cnn(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.avg_pool(nn.relu(nn.Conv(16, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.max_pool(nn.relu(nn.Conv(32, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(10)(nn.relu(nn.Dense(64)(x.reshape(len(x), -1))))


def flax_step(model, x, labels):
    """A step of Adam, and its arguments."""
    optimizer, weights = optax.adam(1e-3), jax.jit(model.init)(jax.random.key(0), x)

    def loss(weights, x, labels):
        logits = model.apply(weights, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(weights, state, x, labels):
        updates, state = optimizer.update(jax.grad(loss)(weights, x, labels), state)
        return optax.apply_updates(weights, updates), state

    return step, weights, optimizer.init(weights), x, jnp.asarray(labels)


def sine_scan(x):
    def step(x, _):
        x = jnp.sin(x) + 0.5 * x
        return x, x.sum()

    return lax.scan(step, x, length=1000)


def hamiltonian_chain(key, features, labels):
    """Bayesian logistic regression: 100 proposals of 10 leapfrog steps."""

    def energy(w):
        z = features @ w
        return jnp.sum(jnp.logaddexp(0, z) - labels * z) + 0.5 * jnp.sum(w * w)

    def leapfrog(_, state):
        w, p = state
        p -= 0.01 * jax.grad(energy)(w)
        w += 0.02 * p
        return w, p - 0.01 * jax.grad(energy)(w)

    def propose(w, key):
        push, coin = jax.random.split(key)
        p = jax.random.normal(push, w.shape)
        v, q = lax.fori_loop(0, 10, leapfrog, (w, p))
        gain = energy(w) + 0.5 * p @ p - energy(v) - 0.5 * q @ q
        w = jnp.where(jnp.log(jax.random.uniform(coin)) < gain, v, w)
        return w, w

    return lax.scan(propose, jnp.zeros(features.shape[1]), jax.random.split(key, 100))[1]


def workloads():
    n, side, images = (1 << 26, 4096, 128) if ON_GPU else (1 << 22, 1024, 16)
    x, a = normal(n), normal(side, side)
    yield f"x * y + 1, {n:,}", lambda x, y: x * y + 1, x, x + 1
    yield f"sum, {n:,}", jnp.sum, x
    yield (
        "segment_sum, 2^17 into 2^10 bins",
        lambda values, index: jax.ops.segment_sum(values, index, 1 << 10),
        x[: 1 << 17],
        jnp.asarray(rng.integers(1 << 10, size=1 << 17)),
    )
    yield f"softmax, {side} x {side}", jax.nn.softmax, a
    yield f"matmul, {side}", jnp.matmul, a, a
    yield (
        f"random.normal, {n // 4:,}",
        lambda key: jax.random.normal(key, (n // 4,)),
        jax.random.key(0),
    )
    yield (
        f"conv and pool gradient, {images} x 32 x 32 x 32",
        jax.grad(conv_loss),
        normal(3, 3, 32, 32),
        normal(images, 32, 32, 32),
    )
    r = rng.random((5000, 5000), np.float32)
    r = scipy.sparse.csr_array(np.where(r < 0.1, 10 * r, 0))
    matrix = ((r + r.T) / 2 + 25 * scipy.sparse.eye_array(5000, dtype=np.float32)).tocsr()
    for kind in (BCSR, BCOO):
        yield (
            f"10 steps of cg, {kind.__name__}",
            solve,
            kind.from_scipy_sparse(matrix),
            normal(5000),
        )
    yield (
        "scan of 1,000 scalar steps",
        lambda c: lax.scan(lambda c, _: (c * 0.99 + 1, ()), c, length=1000)[0],
        x[0],
    )
    yield SINE_SCAN, sine_scan, normal(4096)
    yield (
        "Hamiltonian Monte Carlo, 1,000 steps on 200 x 8",
        hamiltonian_chain,
        jax.random.key(0),
        normal(200, 8),
        jnp.asarray(rng.integers(2, size=200), np.float32),
    )
    tokens = jnp.asarray(rng.integers(64, size=(8, 17)))
    yield FLAX_STEP, *flax_step(Transformer(), tokens[:, :-1], tokens[:, 1:])
    yield (
        "Flax step, a CNN on 32 x 28 x 28",
        *flax_step(Cnn(), normal(32, 28, 28, 1), rng.integers(10, size=32)),
    )
    size = jax_training.Size(*((2, 768, 12, 8192, 8, 512) if ON_GPU else (2, 256, 4, 1024, 4, 128)))
    name = f"training step, 2 layers of {size.width}, {size.batch} x {size.length} tokens"
    yield (
        name,
        lambda state, count: jax_training.step(state, count, size),
        jax_training.start(size),
        1,
    )


def compiled(function, *arguments, options=None):
    """An executable keeps its lowering, so both versions can be timed in turn, outside the mode."""
    started = time.perf_counter()
    program = jax.jit(function).lower(*arguments).compile(options)
    return lambda: jax.block_until_ready(program(*arguments)), time.perf_counter() - started


def rows(only):
    for name, *work in workloads():
        if only and not any(word in name for word in only):
            continue
        # With Triton's kernels for so many products, XLA compiles for over a minute.
        untuned = {"xla_gpu_enable_triton_gemm": False} if ON_GPU and "training" in name else None
        stock, stock_seconds = compiled(*work, options=untuned)
        with sb.reproducible():
            ours, seconds = compiled(*work)
        yield Row(name, ours, stock, TARGETS.get(name))
        if "training" in name:
            record("compiling that step", seconds, stock_seconds)
        if name == FLAX_STEP:
            record("compiling that Flax step", seconds, stock_seconds)
        if ON_GPU and name.startswith(("segment_sum", "conv")):  # these change between runs
            repeatable, _ = compiled(*work, options={"xla_gpu_deterministic_ops": True})
            yield Row(f"{name}, over XLA's deterministic mode", ours, repeatable, None)


if __name__ == "__main__":
    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, float32\n")
    report(rows(sys.argv[1:]), (), rounds=3)
