"""Complex arithmetic beside NumPy, or PyTorch on a GPU. Arguments keep rows that contain them."""

import os
import sys

os.environ["SAMEBITS_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # or its idle threads would spin through our turn

import numpy as np
import scipy.sparse
import torch
from timing import Row, report

import samebits as sb

ON_GPU = torch.cuda.is_available()
PEER = torch if ON_GPU else np
GENERATOR = np.random.default_rng(0)
PRODUCT_TARGETS = {"complex64": 0.8 if ON_GPU else 3, "complex128": 1.5 if ON_GPU else 7}


def normal(dtype, *shape):
    z = GENERATOR.standard_normal((*shape, 2)).view(complex)[..., 0].astype(dtype)
    return torch.from_numpy(z).cuda() if ON_GPU else z


def products(dtype):
    n = 4096 if ON_GPU else 1024
    a, b, v = normal(dtype, n, n), normal(dtype, n, n), normal(dtype, n)
    yield Row(
        f"{dtype} matmul, n = {n}", lambda: sb.matmul(a, b), lambda: a @ b, PRODUCT_TARGETS[dtype]
    )
    yield Row(f"{dtype} matrix times vector, n = {n}", lambda: sb.matmul(a, v), lambda: a @ v, None)
    if not ON_GPU:
        rows, offsets = 250_000, [-500, -1, 0, 1, 500]
        stencil = scipy.sparse.dia_array((normal(dtype, 5, rows), offsets), (rows, rows)).tocsr()
        prepared, x = sb.sparse.prepare(stencil), normal(dtype, rows)
        yield Row(
            f"{dtype} sparse product, 5-point stencil",
            lambda: prepared @ x,
            lambda: stencil @ x,
            None,
        )


def vectors(dtype, power):
    x, y = normal(dtype, 1 << power), normal(dtype, 1 << power)
    real = abs(y)
    calls = {
        "multiply": (lambda: sb.multiply(x, y), lambda: x * y),
        "multiply by real numbers": (lambda: sb.multiply(x, real), lambda: x * real),
        "add": (lambda: sb.add(x, y), lambda: x + y),
        "divide": (lambda: sb.divide(x, y), lambda: x / y),
        "abs": (lambda: sb.abs(x), lambda: abs(x)),
        "sum": (lambda: sb.sum(x), x.sum),
        "vecdot": (lambda: sb.vecdot(x, y), lambda: PEER.vdot(x, y)),
    }
    for name, both in calls.items():
        yield Row(f"{dtype} {name}, 2^{power}", *both, None)


def rows():
    for dtype in PRODUCT_TARGETS:
        yield from products(dtype)
        for power in (24,) if ON_GPU else (12, 20):
            yield from vectors(dtype, power)


if __name__ == "__main__":
    wait = torch.cuda.synchronize if ON_GPU else lambda: None
    report(rows(), sys.argv[1:], wait, rounds=5, pause=0.002)
