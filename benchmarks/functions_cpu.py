"""Elementary functions on two threads, beside NumPy and SciPy. Arguments keep matching rows."""

import os
import platform
import sys
from functools import partial

os.environ["SAMEBITS_NUM_THREADS"] = "2"

import functions_workloads as workloads
import numpy as np
import scipy.special
from timing import Row, report

import samebits as sb
from samebits._core import settings
from samebits._formulas.activations import gelu_gradient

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
    **{name: getattr(np, name, None) or getattr(scipy.special, name) for name in workloads.FURTHER},
}
FURTHER_TARGETS = dict.fromkeys(workloads.FURTHER, 1.5)
TARGETS = {
    "float32": lambda name: FURTHER_TARGETS.get(name, 3),
    "float64": lambda name: FURTHER_TARGETS.get(name, 4 if name == "pow" else 2),
}


def without_fma_rows(x, y, kind):
    """The portable level of x86-64 never uses an FMA. Its peer is this processor's best level."""
    portable = partial(settings.override, simd="portable")
    works = [(row.name, row.ours) for row in workloads.rows(PEERS, x, y, kind, lambda _: None)]
    works += [
        (f"fma, {kind}", partial(sb.fma, x, y, x)),
        (f"dot, {kind}", partial(sb.dot, x, y)),
        (
            f"normal variates, {kind}",
            partial(sb.random.Generator(0).normal, size=x.size, dtype=kind),
        ),
    ]
    for name, work in works:
        target = None if name.startswith("normal") else 20
        yield Row(f"{name}, without FMA over with it", work, work, target, setting=portable)


def formula_rows(x, kind):
    for label, part in (("64 elements", x[:64]), ("a million elements", x[: 10**6])):
        ours, peer = partial(gelu_gradient, part, part, "tanh"), partial(sb.sigmoid, part)
        yield Row(f"tanh GELU's gradient over one sigmoid, {label}, {kind}", ours, peer, 4)


def rows():
    for kind, target_of in TARGETS.items():
        x, y = np.random.default_rng(0).standard_normal((2, SIZE), kind)
        yield from workloads.rows(PEERS, x, y, kind, target_of)
        yield from workloads.awkward_rows(PEERS, x[: 2**20], kind)
        yield from workloads.permuted_rows(x[: 2**22], kind, np.transpose)
        yield from formula_rows(x, kind)
        if platform.machine() == "x86_64":
            yield from without_fma_rows(x[: 2**18], y[: 2**18], kind)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        report(rows(), sys.argv[1:], rounds=5, pause=0.002)
