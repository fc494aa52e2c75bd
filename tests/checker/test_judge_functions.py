"""Functions that turn, jump or end, where stock code first rounds a wider operand."""

import function_oracle
import numpy as np
import pytest
from samples import generator

import samebits as sb

X, Y = generator("functions").standard_normal((2, 300))
NEAR_ONE = 1 - 1e-5 * (1 + abs(X))
CASES = {
    "cosh": (np.r_[X * 20, X * 1e-9],),
    "tan": (np.r_[X, np.pi / 2 + np.sign(X) * (1 + abs(X)) * 1e-5],),
    "acos": (np.r_[NEAR_ONE, 1 - 1e-9, -1 + 1e-9],),
    "atanh": (-NEAR_ONE,),
    "hypot": (np.r_[X * 1e30, X * 1e-30], np.r_[Y * 1e30, Y]),
    "atan2": (np.r_[X, X * 1e-20, 0], np.r_[Y, Y, -0.0]),
}


@pytest.mark.parametrize("name", CASES)
def test_rounded_operands_are_allowed_for(name):
    report = sb.check(lambda *x: getattr(np, name)(*x, dtype=np.float32), *CASES[name], devices=[])
    assert report.verdict == "rounding", str(report)


@pytest.mark.parametrize("name", ["hypot", "atan2"])
def test_binary_functions_are_exact_or_wrong(name):
    x, y = (z.astype(np.float32) for z in CASES[name])
    right = function_oracle.evaluate(name, x, y)
    assert sb.judge(right, name, x, y).verdict == "exact"
    with np.errstate(all="ignore"):
        careless = np.sqrt(x * x + y * y) if name == "hypot" else np.arctan(x / y)
    assert sb.judge(careless, name, x, y).verdict == "wrong"


@pytest.mark.parametrize("name", CASES)
def test_the_allowance_hides_no_error(name):
    spoiled = function_oracle.evaluate(name, *CASES[name], dtype=np.float32)
    spoiled[5] *= 1.01
    assert sb.judge(spoiled, name, *CASES[name]).verdict == "wrong"
