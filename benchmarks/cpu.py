"""samebits beside NumPy, SciPy and exact sums. Arguments keep only rows that contain them."""

import math
import os
import sys
from functools import partial

os.environ["SAMEBITS_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # or its idle threads would spin through our turn

import inputs
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import workloads
import xsum
from timing import Row, report

import samebits as sb
from samebits._core import settings

SIZE = 10**7


def reductions(threads, target):
    for dtype in workloads.FLOATS:
        x, y = np.random.default_rng(0).standard_normal((2, SIZE), dtype)
        kind = f"{x.dtype}, {threads}"
        for call in (sb.sum, sb.mean, sb.norm):
            yield Row(f"{call.__name__} over NumPy's sum, {kind}", partial(call, x), x.sum, target)
        if threads == "two threads":
            yield Row(f"dot, {kind}", partial(sb.dot, x, y), partial(np.dot, x, y), 2.5)
            yield Row(f"var, {kind}", partial(sb.var, x), x.var, 1.0)
            yield Row(f"cumsum, {kind}", partial(sb.cumsum, x), x.cumsum, 1.0)
            yield Row(
                f"divide, {kind}", partial(sb.divide, x, 3.0), partial(np.divide, x, 3.0), None
            )
            matrix = x.reshape(2500, 4000)
            for axis in (0, 1):
                name = f"sum of a matrix, axis {axis}, {kind}"
                yield Row(name, partial(sb.sum, matrix, axis), partial(matrix.sum, axis), None)


def with_xsum(add, *arrays):
    add(total := xsum.xsum_large_accumulator(), *arrays)
    return xsum.xsum_round(total)


def exact_peers():
    """Both run on one thread, as we do here. xsum rounds each product of a dot."""
    x, y = np.random.default_rng(0).standard_normal((2, SIZE))
    ours, floats = partial(sb.sum, x), x.tolist()
    assert ours() == math.fsum(floats) == with_xsum(xsum.xsum_add, x)
    yield Row("sum, one thread, over math.fsum of a list", ours, partial(math.fsum, floats), None)
    yield Row("sum, one thread, over xsum", ours, partial(with_xsum, xsum.xsum_add, x), None)
    peer = partial(with_xsum, xsum.xsum_add_dot, x, y)
    yield Row("dot, one thread, over xsum", partial(sb.dot, x, y), peer, None)
    hard = inputs.cancelling(np, (SIZE,), np.float64)
    peer = partial(with_xsum, xsum.xsum_add, hard)
    yield Row("exact route: sum, one thread, over xsum", partial(sb.sum, hard), peer, None)


def rows():
    yield from reductions("two threads", 1.0)
    with settings.override(threads=1):
        yield from reductions("one thread", 1.5)
        yield from exact_peers()
    yield from workloads.special_values(np, SIZE)
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 2**16, 2**26), rng.standard_normal(2**26, np.float32)
    ours = partial(sb.index_add, np.zeros(2**16, np.float32), index, values)
    yield Row(
        "index_add, 2^26 into 2^16 bins, over bincount",
        ours,
        partial(np.bincount, index, values),
        3,
    )
    yield from workloads.sparse_products(np, scipy.sparse, 100, 10**6, 2)
    a = workloads.csr(scipy.sparse, inputs.stencil(np, 100, 7))
    yield workloads.cg_iterations(np, scipy.sparse.linalg.cg, a, "n = 1,000,000", 20, 2)
    yield from workloads.small_calls(rng.standard_normal(100), "NumPy", 15e-6)
    yield from workloads.exact_route(np, scipy.sparse, SIZE)


if __name__ == "__main__":
    report(rows(), sys.argv[1:], pause=0.002)
