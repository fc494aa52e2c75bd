"""samebits beside PyTorch, cuSPARSE and CuPy. Arguments keep only rows that contain them."""

import sys
from functools import partial

import cupy
import cupyx.scipy.sparse
import cupyx.scipy.sparse.linalg
import inputs
import numpy as np
import scipy.sparse
import torch
import workloads
from timing import Row, report

import samebits as sb

SIZE = 2**28


def reductions():
    for dtype in (torch.float32, torch.float64):
        x, y = torch.randn(2, SIZE, dtype=dtype, device="cuda")
        kind = str(dtype).removeprefix("torch.")
        pairs = {
            "sum": (sb.sum, torch.sum),
            "mean": (sb.mean, torch.mean),
            "norm": (sb.norm, torch.linalg.vector_norm),
        }
        for name, (ours, peer) in pairs.items():
            yield Row(f"{name}, {kind}", partial(ours, x), partial(peer, x), 1.1)
        yield Row(f"dot, {kind}", partial(sb.dot, x, y), partial(torch.dot, x, y), 1.1)
        for shape in ((2**14, 2**14), (2**22, 64)):
            matrix = x.view(shape)
            for axis in (0, 1):
                for name, (ours, peer) in pairs.items():
                    where = f"{name} of {shape[0]} x {shape[1]}, axis {axis}, {kind}"
                    yield Row(
                        where,
                        partial(ours, matrix, axis=axis),
                        partial(peer, matrix, dim=axis),
                        1.3,
                    )
        yield Row(f"var, {kind}", partial(sb.var, x), partial(torch.var, x), 1.5)
        yield Row(f"cumsum, {kind}", partial(sb.cumsum, x), partial(torch.cumsum, x, 0), 1.75)
        for axis in (0, 1):
            square = x.view(2**14, 2**14)
            name = f"cumsum of 16384 x 16384, axis {axis}, {kind}"
            yield Row(
                name, partial(sb.cumsum, square, axis), partial(torch.cumsum, square, axis), 1.75
            )
        yield Row(f"divide, {kind}", partial(sb.divide, x, y), partial(torch.div, x, y), None)
    half = torch.randn(SIZE, dtype=torch.bfloat16, device="cuda")
    yield Row("sum, bfloat16", partial(sb.sum, half), half.sum, None)


def deterministically(function, *arguments):
    torch.use_deterministic_algorithms(True)
    try:
        return function(*arguments)
    finally:
        torch.use_deterministic_algorithms(False)


def repeatable_peers():
    """PyTorch's deterministic mode repeats on one GPU, but is not exact."""
    bins, values = torch.zeros(2**16, device="cuda"), torch.randn(2**26, device="cuda")
    index = torch.randint(2**16, (2**26,), device="cuda")
    name, ours = "index_add, 2^26 into 2^16 bins", partial(sb.index_add, bins, index, values)
    stock, mode = partial(torch.index_add, bins, 0, index, values), "PyTorch's deterministic mode"
    yield Row(name, ours, stock, None)
    yield Row(f"{name}, over {mode}", ours, partial(deterministically, stock), 0.25)
    peer = partial(deterministically, torch.cumsum, values, 0)
    yield Row(f"cumsum of 2^26, over {mode}", partial(sb.cumsum, values), peer, None)


def solvers():
    sparse, cg = cupyx.scipy.sparse, cupyx.scipy.sparse.linalg.cg
    random = scipy.sparse.random(5000, 5000, 0.1, random_state=0)
    small = sparse.csr_matrix((random + random.T) / 2 + 25 * scipy.sparse.eye(5000))
    yield workloads.cg_iterations(cupy, cg, small, "n = 5,000, 950 a row", 25, 1.0)
    for side in (17, 200):
        a = workloads.csr(sparse, inputs.stencil(cupy, side, 7))
        yield workloads.cg_iterations(cupy, cg, a, f"n = {side**3:,}, 7-point stencil", 50, 1.0)


def rows():
    yield from reductions()
    yield from workloads.special_values(cupy, 10**8)
    yield from repeatable_peers()
    yield from workloads.sparse_products(cupy, cupyx.scipy.sparse, 200, 4 * 10**6, 1.0)
    yield from solvers()
    yield from workloads.small_calls(torch.randn(100, device="cuda"), "PyTorch", 40e-6)
    yield from workloads.small_calls(cupy.asarray(np.arange(100.0)), "CuPy", 40e-6)
    yield from workloads.exact_route(cupy, cupyx.scipy.sparse, SIZE)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    report(rows(), sys.argv[1:], wait=torch.cuda.synchronize, rounds=5)
