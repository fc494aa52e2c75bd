"""Times JAX programs under reproducible() against stock JAX, on JAX's default device.

python benchmarks/jax_mode.py [WORD ...] runs the rows whose names hold one of the words.
"""

import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from jax.experimental.sparse import BCOO, BCSR
from timing import Row, record, report

import samebits as sb

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import jax_training

ON_GPU = jax.default_backend() == "gpu"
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
        yield Row(name, ours, stock, None)
        if "training" in name:
            record("compiling that step", seconds, stock_seconds)
        if ON_GPU and name.startswith(("segment_sum", "conv")):  # these change between runs
            repeatable, _ = compiled(*work, options={"xla_gpu_deterministic_ops": True})
            yield Row(f"{name}, over XLA's deterministic mode", ours, repeatable, None)


if __name__ == "__main__":
    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, float32\n")
    report(rows(sys.argv[1:]), (), rounds=3)
