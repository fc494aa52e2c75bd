"""Each estimate of a special function is within half its bound of the formula."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import generator

import samebits as sb
from samebits._core.schema import KERNELS

COUNT = 20_000


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("estimates") / "estimates.so"
    flags = ["-std=c++17", "-O0", "-ffp-contract=off", "-shared", "-fPIC", f"-I{KERNELS}"]
    source = Path(__file__).with_name("special_estimates.cpp")
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def operands_of(name):
    rng = generator(name)
    if name.endswith("ndtr"):  # further out, the estimate takes a nearer argument
        return [rng.uniform(-14 if name == "ndtr" else -40, 14, COUNT)]
    near_zeros = rng.choice([1, 2, 1.4616321], COUNT) + rng.normal(0, 1e-5, COUNT)
    x = rng.choice([*2 ** rng.normal(0, 12, COUNT), *rng.uniform(0, 20, COUNT), *near_zeros], COUNT)
    orders = {
        "polygamma": [np.floor(2 ** rng.uniform(-1, 6, COUNT))],
        "zeta": [1 + 2 ** rng.uniform(-20, 6, COUNT)],
    }
    return [*orders.get(name, []), x]


@pytest.mark.parametrize("name", ["gammaln", "digamma", "polygamma", "zeta", "ndtr", "log_ndtr"])
def test_an_estimate_is_within_its_bound(probe, name):
    operands = [x.astype(np.float32).astype(float) for x in operands_of(name)]
    estimate, bound = probe[f"estimate_{name}"], probe.bound
    estimate.argtypes = [ctypes.c_double] * len(operands)
    estimate.restype = bound.restype = ctypes.c_double
    estimates, values = np.array([*map(estimate, *operands)]), getattr(sb.special, name)(*operands)
    given = ~np.isnan(estimates)
    assert given.mean() > 0.8
    assert (abs(estimates[given] - values[given]) <= bound() / 2 * abs(values[given])).all()
