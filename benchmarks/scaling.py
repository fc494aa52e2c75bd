"""Time and peak memory at ten times the usual size, over ten times those at the usual size.

It runs on the CPU, under Linux. Arguments keep only rows that contain them.
"""

import os
import re
import sys
from functools import partial
from pathlib import Path

os.environ["SAMEBITS_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"

import inputs
import numpy as np
import scipy.sparse
from timing import record, seconds

import samebits as sb

ELEMENTS = 10**7
rng, ours = np.random.default_rng(0), sb.random.Generator(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def solve(scale):
    a = scipy.sparse.csr_array(inputs.stencil(np, round(100 * scale ** (1 / 3)), 7))
    return partial(sb.linalg.cg, a, np.ones(a.shape[0]), maxiter=10)


def attention(scale):
    x = normal(4, round(1024 * scale**0.5), 64)
    return partial(sb.nn.scaled_dot_product_attention, x, x, x)


def product(scale):
    a = normal(*[round(2048 * scale ** (1 / 3))] * 2)
    return partial(sb.matmul, a, a)


def binned(scale):
    n = ELEMENTS * scale
    return partial(
        sb.index_add, np.zeros(n // 100, "f4"), rng.integers(n // 100, size=n), normal(n)
    )


WORK = {
    "sum of 10^7": lambda scale: partial(sb.sum, normal(ELEMENTS * scale)),
    "cumsum of 10^7": lambda scale: partial(sb.cumsum, normal(ELEMENTS * scale)),
    "exp of 10^7": lambda scale: partial(sb.exp, normal(ELEMENTS * scale)),
    "index_add, 10^7 into 10^5 bins": binned,
    "10^6 draws from 10^6 weights": lambda scale: partial(
        ours.sample, abs(normal(10**6 * scale)), 10**6 * scale
    ),
    "matmul, n = 2048": product,
    "attention, 4 heads of 1024 x 64": attention,
    "10 iterations of CG, n = 10^6": solve,
}


def cost(call):
    """The least of three times, and the process's peak memory above its idle level."""
    Path("/proc/self/clear_refs").write_text("5")
    time = min(seconds(call, lambda: None, 1) for _ in range(3))
    return time, mib("VmHWM") - IDLE


def mib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


IDLE = mib("VmRSS")

if __name__ == "__main__":
    for name, build in WORK.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            (time, memory), (large_time, large_memory) = cost(build(1)), cost(build(10))
            record(f"{name}: time", large_time, 10 * time)
            record(f"{name}: memory", large_memory, 10 * memory, unit="MiB")
