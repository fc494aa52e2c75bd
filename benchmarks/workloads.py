"""Rows that the CPU and GPU benchmarks share. `xp` is NumPy or CuPy, `sparse` its sparse module."""

from functools import partial

import inputs
import numpy as np
from timing import Row

import samebits as sb

FLOATS = (np.float32, np.float64)


def csr(sparse, arrays):
    rows = len(arrays[2]) - 1
    return sparse.csr_matrix(arrays, shape=(rows, rows))


def sparse_products(xp, sparse, side, rows, target):
    matrices = {
        "7-point stencil": partial(inputs.stencil, xp, side, 7),
        "27-point stencil": partial(inputs.stencil, xp, side * 3 // 4, 27),
        "random, 16 a row": lambda: inputs.scattered(xp, np.full(rows, 16)),
        "random, 500 a row": lambda: inputs.scattered(xp, np.full(rows // 20, 500)),
        "power law": lambda: inputs.scattered(xp, inputs.power_law_lengths(rows)),
        "four full rows": lambda: inputs.scattered(xp, inputs.few_long_lengths(rows)),
    }
    for name, build in matrices.items():
        a = csr(sparse, build())
        a.has_canonical_format = True  # or CuPy would merge duplicates first
        x = xp.random.default_rng(4).standard_normal(a.shape[1])
        peer = partial(a.dot, x)
        yield Row(
            f"CSR {name}, prepared", partial(sb.matmul, sb.sparse.prepare(a), x), peer, target
        )
        yield Row(f"CSR {name}, as it is", partial(sb.matmul, a, x), peer, target)


def cg_iterations(xp, peer_cg, a, name, iterations, target):
    b = xp.random.default_rng(5).standard_normal(a.shape[0])
    options = {"rtol": 0.0, "atol": 0.0, "maxiter": iterations}
    ours = partial(sb.linalg.cg, sb.sparse.prepare(a), b, **options)
    assert ours().iterations == iterations
    return Row(f"CG iteration, {name}", ours, partial(peer_cg, a, b, **options), target, iterations)


def exact_route(xp, sparse, size):
    """The peer is samebits itself, on normal data of the same shape."""
    rng = xp.random.default_rng(6)
    for dtype in FLOATS:
        kind = np.dtype(dtype).name
        easy, hard = rng.standard_normal(size, dtype), inputs.cancelling(xp, (size,), dtype)
        ones = xp.ones(size, dtype)
        for name, call in {
            "sum": sb.sum,
            "dot": partial(sb.dot, ones),
            "cumsum": sb.cumsum,
        }.items():
            yield Row(f"exact route: {name}, {kind}", partial(call, hard), partial(call, easy), 10)
        same = xp.full(size, 0.1, dtype)
        yield Row(
            f"exact route: var of a constant, {kind}",
            partial(sb.var, same),
            partial(sb.var, easy),
            10,
        )
        for length in (8, 128, 512, 4096):
            shape = (size // length, length)
            hard, normal = (
                inputs.cancelling(xp, shape, dtype),
                easy[: shape[0] * length].reshape(shape),
            )
            name = f"exact route: sums of rows of {length}, {kind}"
            yield Row(name, partial(sb.sum, hard, 1), partial(sb.sum, normal, 1), 10)
        hard, normal = hard.T.copy(), normal.T.copy()
        name = f"exact route: sums of columns of {length}, {kind}"
        yield Row(name, partial(sb.sum, hard, 0), partial(sb.sum, normal, 0), 10)
    values, *structure = inputs.cancelling_rows(xp, size // 32, 8)
    hard, easy = (
        sb.sparse.prepare(csr(sparse, (data, *structure)))
        for data in (values, rng.standard_normal(len(values)))
    )
    ones = xp.ones(size // 32)
    yield Row(
        "exact route: CSR rows of 8",
        partial(sb.matmul, hard, ones),
        partial(sb.matmul, easy, ones),
        10,
    )


def special_values(xp, size):
    """The peer is samebits itself, on finite data."""
    for dtype in FLOATS:
        x, y = xp.random.default_rng(0).standard_normal((2, size), dtype)
        calls = {"sum": sb.sum, "mean": sb.mean, "dot": partial(sb.dot, y), "cumsum": sb.cumsum}
        calls["sums of columns"] = lambda z: sb.sum(z.reshape(-1, 4000), 0)
        for kind, value in (("NaNs", np.nan), ("infinities", np.inf)):
            special = xp.where(y > 0.5, dtype(value), x)
            for name, call in calls.items():
                label = f"{name} with 30% {kind}, over finite data, {x.dtype}"
                yield Row(label, partial(call, special), partial(call, x), 5)


def small_calls(x, library, target):
    for name, call in {
        "sum": partial(sb.sum, x),
        "var": partial(sb.var, x),
        "dot": partial(sb.dot, x, x),
        "cumsum": partial(sb.cumsum, x),
        "divide": partial(sb.divide, x, 3.0),
    }.items():
        yield Row(f"100 elements: {name}, {library}", call, None, target)
