"""Elementary functions on two threads, beside NumPy and SciPy. Arguments keep matching rows."""

import os
import sys

os.environ["SAMEBITS_NUM_THREADS"] = "2"

import functions_workloads as workloads
import numpy as np
import scipy.special
from timing import report

SIZE = 10**7
PEERS = {
    **{
        name: getattr(np, name)
        for name in ["exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tanh"]
    },
    "sigmoid": scipy.special.expit,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": np.power,
}
TARGETS = {"float32": lambda _: 3, "float64": lambda name: 4 if name == "pow" else 2}


def rows():
    for kind, target_of in TARGETS.items():
        x, y = np.random.default_rng(0).standard_normal((2, SIZE), kind)
        yield from workloads.rows(PEERS, x, y, kind, target_of)
        yield from workloads.awkward_rows(PEERS, x[: 2**20], kind)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        report(rows(), sys.argv[1:], rounds=5, pause=0.002)
