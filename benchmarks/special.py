"""Special functions beside SciPy, with two threads of ours, or beside PyTorch if there is a GPU.

Arguments keep only rows that contain them.
"""

import os
import sys
from functools import partial

os.environ["SAMEBITS_NUM_THREADS"] = "2"

import numpy as np
import scipy.special
import torch
from timing import Row, report

import samebits as sb

ON_GPU = torch.cuda.is_available()
SIZE, TARGET = (2**24, 3) if ON_GPU else (2**18, 2)
SHAPE, LINE, UNIT = (0.1, 30), (-10, 10), (0, 1)

# A number stands for itself, and a pair for an array that is uniform between the two.
CALLS = [
    *((name, SHAPE) for name in ("gammaln", "gamma", "digamma")),
    ("polygamma", 1, SHAPE),
    ("zeta", (1, 20)),
    ("zeta", (1, 10), SHAPE),
    ("erfinv", (-1, 1)),
    ("ndtri", UNIT),
    *((name, LINE) for name in ("erfcx", "ndtr", "log_ndtr", "i0", "i0e", "i1", "i1e")),
    ("gammainc", SHAPE, SHAPE),
    ("gammaincc", SHAPE, SHAPE),
    ("gammainc", (1000, 1100), (1000, 1100)),
    ("betainc", SHAPE, SHAPE, UNIT),
]


def placed(x):
    return torch.from_numpy(x).cuda() if ON_GPU else x


def function_rows(kind):
    rng = np.random.default_rng(0)
    for name, *ranges in CALLS:
        peer = getattr(torch.special if ON_GPU else scipy.special, name, None)
        if peer is None or (ON_GPU and (name, len(ranges)) == ("zeta", 1)):
            continue
        operands = [
            placed(rng.uniform(*ends, SIZE).astype(kind)) if type(ends) is tuple else ends
            for ends in ranges
        ]
        words = [f"{ends[0]} to {ends[1]}" if type(ends) is tuple else str(ends) for ends in ranges]
        ours = partial(getattr(sb.special, name), *operands)
        yield Row(f"{name}({', '.join(words)}), {kind}", ours, partial(peer, *operands), TARGET)


def product_rows(kind):
    x = placed(np.random.default_rng(0).uniform(0.99, 1.01, (1024, 1024)).astype(kind))
    xp = torch if ON_GPU else np
    for name, arguments in (
        ("prod", (x, 1)),
        ("cumprod", (x, 1)),
        ("einsum", ("bij,bjk->bik", x.reshape(64, 128, 128), x.reshape(64, 128, 128))),
    ):
        ours, peer = (partial(getattr(library, name), *arguments) for library in (sb, xp))
        yield Row(f"{name} of a million elements, {kind}", ours, peer, None)


def rows():
    for kind in ("float32", "float64"):
        yield from function_rows(kind)
        yield from product_rows(kind)


if __name__ == "__main__":
    report(rows(), sys.argv[1:], torch.cuda.synchronize if ON_GPU else lambda: None, rounds=5)
