"""All that follows from a primitive's record. A new function is tested here without being named."""

import inspect
import pickle

import function_oracle
import numpy as np
import pytest
from checks import assert_bits

import samebits as sb
from samebits._primitives import PRIMITIVES
from samebits._selftest import known_answers

PUBLIC = [name for name, record in PRIMITIVES.items() if record.is_public]
UNARY = [
    name
    for name, record in PRIMITIVES.items()
    if record.curve and "y" not in inspect.signature(record.plain).parameters and name != "sqrt"
]
X = np.linspace(0.05, 0.95, 200, dtype=np.float32)


def test_every_function_has_an_oracle():
    assert sorted(UNARY) == sorted(function_oracle.UNARY)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_public_documented_and_on_trial(name):
    function = getattr(sb, name)
    assert name in sb.__all__
    assert function.__doc__
    assert pickle.loads(pickle.dumps(function)) is function is PRIMITIVES[name].function
    assert name == "dot" or any(row.operation == name for row in known_answers())


@pytest.mark.parametrize("name", UNARY)
def test_both_modes_and_the_checker_have_it(name):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x = X + max(PRIMITIVES[name].curve.least, 0)
    right = function_oracle.evaluate(name, x)
    in_torch = getattr(torch, name, getattr(sb, name))
    in_jax = getattr(jax.lax, PRIMITIVES[name].curve.jax_name or name, None)
    with sb.reproducible():
        assert_bits(in_torch(torch.tensor(x)), right)
        if in_jax:
            assert_bits(in_jax(x), right)
    assert_bits(jax.vmap(getattr(sb, name))(x), right)
    assert sb.judge(right, name, x).verdict == "exact"
    assert sb.judge(right * np.float32(1.01), name, x).verdict == "wrong"
    assert sb.check(in_torch, torch.tensor(x), devices=[]).ok


def test_a_prepared_matrix_that_the_first_release_pickled_still_opens():
    stored = b"csamebits.sparse._prepared\nfrom_parts\n(Vcsr\n(I1\nI1\nt(F2.0\nl(I0\nI1\nl(I0\nltR."
    assert (pickle.loads(stored) @ np.array([3.0])).tolist() == [6]
