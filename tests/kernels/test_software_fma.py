"""Without the instruction, a fused multiply-add is still the exact result rounded once."""

import ctypes
import os
import subprocess
from pathlib import Path

import gmpy2
import numpy as np
import pytest
from checks import assert_bits
from samples import edge_values, generator

from samebits._core.schema import KERNELS

COUNT = int(os.environ.get("SAMEBITS_FMA_SAMPLES", 3000))


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("fma") / "fma.so"
    flags = ["-std=c++17", "-O2", "-ffp-contract=off", "-shared", "-fPIC", f"-I{KERNELS}"]
    flags.append("-DSB_HAS_FMA=0")
    source = Path(__file__).with_name("software_fma.cpp")
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def hard_cases(dtype):
    """Edges, and then sums that cancel or come near a tie, in every part of the range."""
    rng, info = generator(dtype), np.finfo(dtype)
    yield [each.ravel() for each in np.meshgrid(*[edge_values(dtype)] * 3)]
    bits = info.nmant + 1
    for place in (0, info.minexp, info.minexp + bits, info.maxexp - 34, info.maxexp - 1):
        # Factors just beside a power of two leave a product's error far below its last place.
        near_one = 1 + rng.integers(-4, 5, (2, COUNT)) * 2.0 ** -rng.integers(3, bits, (2, COUNT))
        a, b = np.where(rng.random(COUNT) < 0.7, near_one, rng.uniform(-2, 2, (2, COUNT)))
        shift = rng.integers(info.minexp // 2, info.maxexp // 2, COUNT) * rng.integers(0, 3, COUNT)
        a = np.ldexp(a, place // 2 + shift + rng.integers(-3, 4, COUNT)).astype(dtype)
        b = np.ldexp(b, place - place // 2 - shift).astype(dtype)
        odd = (1 + rng.integers(0, 4, COUNT) * float(info.eps)) * rng.choice([-1, 1], COUNT)
        yield a, b, np.ldexp(odd, place + bits + rng.integers(-4, 5, COUNT)).astype(dtype)
        yield a, b, np.ldexp(odd, place - rng.integers(-3, 2 * bits, COUNT)).astype(dtype)
        yield a, b, (-(a * b) * np.abs(odd)).astype(dtype)


def by_mpfr(a, b, c):
    with gmpy2.ieee(8 * a.itemsize):
        cases = zip(*(map(gmpy2.mpfr, x.tolist()) for x in (a, b, c)), strict=True)
        return np.array([float(gmpy2.fma(*case)) for case in cases], a.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_against_mpfr(probe, dtype):
    with np.errstate(all="ignore"):
        a, b, c = np.concatenate(list(hard_cases(dtype)), axis=1)
        a, b, c = (x[: len(x) // 8 * 8] for x in (a, b, c))
        right = [by_mpfr(a, b, c)]
        if dtype == "float64":
            right = [right[0], right[0], *[by_mpfr(a, b, -(a * b))] * 2]
    found = np.zeros_like(right)
    run = probe.run_doubles if dtype == "float64" else probe.run_floats
    run(len(a), *(x.ctypes.data_as(ctypes.c_void_p) for x in (a, b, c, found)))
    assert_bits(*(np.where(np.isnan(x), np.nan, x) for x in (found, np.array(right))))
