"""Each stage of each function is within the bound that it claims, and the bounds are of use."""

import ctypes
import functools
import os
import subprocess
from pathlib import Path

import function_oracle
import gmpy2
import numpy as np
import oracle
import pytest
from checks import assert_bits
from function_samples import arguments, neighbours
from gmpy2 import mpfr
from samples import FLOATS, edge_values, generator

from samebits._core.dtypes import BY_NAME
from samebits._core.schema import KERNELS
from samebits._plans.cuda.compiler import listing
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._primitives.registry import curves

STAGES = np.dtype(
    [(name, "f8") for name in ("rough", "rough_bound", "value", "error", "exponent", "bound")]
    + [("word", "u8", 4), ("wide_exponent", "i8"), ("negative", "i8"), ("settles", "i8", 2)]
)
COUNT = int(os.environ.get("SAMEBITS_STAGE_SAMPLES", 500))

# Beyond these the rough stage takes a nearer argument, which the narrow types round alike.
ROUGH_REACH = {"exp": 110, "expm1": 110, "sigmoid": 110, "erf": 4, "erfc": 10.25}
WIDE_BITS = dict.fromkeys(function_oracle.FUNCTIONS, 230) | {"erfc": 200}
# For tiny arguments; see is_tiny in wide.h.
NUDGED = ("expm1", "log1p", "sin", "cos", "tan", "asin", "sinh", "tanh", "asinh", "atanh")
SATURATING = ("exp", "exp2", "exp10", "expm1", "sinh", "cosh", "tanh", "sigmoid", "erf", "erfc")


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


@pytest.fixture(scope="module", params=[1, 0], ids=["fma", "no_fma"])
def probe(request, tmp_path_factory):
    library = tmp_path_factory.mktemp("stages") / "stages.so"
    flags = ["-std=c++17", "-O0", "-ffp-contract=off", "-shared", "-fPIC", f"-I{KERNELS}"]
    library.with_name("each_function.h").write_text(listing(FUNCTIONS))
    flags += [f"-I{library.parent}", f"-DSB_HAS_FMA={request.param}"]
    source = Path(__file__).with_name("function_stages.cpp")
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def run_stages(probe, name, operands):
    stages = np.zeros(len(operands[0]), STAGES)
    x, y = pointer(operands[0]), pointer(operands[-1])
    probe[f"stages_of_{name}"](len(stages), x, y, pointer(stages))
    return stages


@functools.cache
def exact_value(name, *operands):
    return function_oracle.FUNCTIONS[name](*map(mpfr, operands))


def shares_of_bounds(name, operands, stage):
    """Each stage's error over its bound, or 0 where the stage claims nothing."""
    exact = exact_value(name, *operands)
    size = abs(operands[0])
    rough = mpfr(stage["rough"])
    fine = (mpfr(stage["value"]) + mpfr(stage["error"])) * gmpy2.exp2(int(stage["exponent"]))
    mantissa = int.from_bytes(stage["word"].astype(">u8").tobytes()) * (-1) ** int(
        stage["negative"]
    )
    wide = mantissa * gmpy2.exp2(int(stage["wide_exponent"]) - 256)
    rough_claims = size <= ROUGH_REACH.get(name, np.inf) and 2.0**-158 < abs(exact) < 2.0**158
    return (
        abs(rough / exact - 1) / stage["rough_bound"] if rough_claims and rough == rough else 0,
        abs(fine / exact - 1) / stage["bound"],
        0 if name in NUDGED and size < 2.0**-80 else abs(wide / exact - 1) * 2 ** WIDE_BITS[name],
    )


@pytest.mark.parametrize("name", function_oracle.FUNCTIONS)
def test_real_errors_are_within_the_bounds(probe, name):
    operands = arguments(name, COUNT)
    stages = run_stages(probe, name, operands)
    with gmpy2.context(precision=300):
        cases = zip(np.transpose(operands).tolist(), stages, strict=True)
        shares = np.array([shares_of_bounds(name, *case) for case in cases], float)
    print(name, "largest error over bound:", shares.max(axis=0))
    assert (shares <= 1).all(), np.transpose(operands)[np.argmax(shares, axis=0)]
    assert (shares.max(axis=0) > [2**-7, 2**-9, 2**-25]).all()  # the errors were really measured


def test_erfc_is_within_its_bound_at_both_ends_of_each_nodes_stretch(probe):
    x = neighbours(np.arange(1, 256 * ROUGH_REACH["erfc"], 2) / 256, 1)
    stages = run_stages(probe, "erfc", (x,))
    exact = function_oracle.evaluate("erfc", x)
    assert 0.25 < np.max(np.abs(stages["rough"] / exact - 1) / stages["rough_bound"]) < 0.999


@pytest.mark.parametrize("name", function_oracle.FUNCTIONS)
def test_the_first_stage_settles_ordinary_data(probe, name):
    x, y = generator(name).standard_normal((2, 2000)) * 3
    curve = curves()[name]
    if curve.most == 1:
        x = np.sin(x)
    elif curve.least > -np.inf or name == "pow":
        x = np.abs(x) + max(curve.least, 0)
    x[:100] = 1 if curve.least >= 0 else 0
    if name in (*SATURATING, "atan"):
        x[100:200] *= 1e9  # masked scores, and other results at their limits
    elif name in ("atan2", "hypot"):
        y[50:150] = 0
    unsettled = (run_stages(probe, name, (x, y))["settles"] == 0).sum(axis=0)
    assert (unsettled <= [2, 0]).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_entry_points_for_other_kernels(probe, dtype):
    edges = [e.ravel() for e in np.meshgrid(*[edge_values("float64")] * 2)]
    ties = np.arange(1.0, 6000, 10), np.full(600, 2.0)
    parts = zip(edges, ties, arguments("pow", 200), strict=True)
    x, y = (np.concatenate(part)[:2000] for part in parts)
    log, power = np.zeros((2, len(x)))
    probe.run_entry_points(BY_NAME[dtype].code, len(x), *map(pointer, (x, y, log, power)))
    for result, name, operands in ((log, "log", (x,)), (power, "pow", (x, y))):
        expected = function_oracle.evaluate(name, *operands, dtype=oracle.FORMATS[dtype].dtype)
        assert_bits(result, expected.astype(np.float64), name)
