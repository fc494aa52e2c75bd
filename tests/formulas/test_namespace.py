"""A formula that is written once can be run on any library, fused, and differentiated."""

import math

import numpy as np
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._formulas import arithmetic, fusing, rectifiers
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import PLAIN, f, run

TINY = 2.0**-140
X = np.float32([0, -0.0, TINY, -TINY, 1, -2.5, np.inf, -np.inf, np.nan, -np.nan])


def everything(x, y):
    chosen = ((x < y) | (x == 1)) & ~(y >= 0.75) | (x != x)
    return f.where(chosen, f.copysign(f.sqrt(abs(x)), y), 2 / (1 - f.tanh(-x * y)) + f.beside(3, x))


@pytest.mark.parametrize("place", sorted(PLACES.keys() - {"cuda", "emulated"}), indirect=True)
def test_comparisons_and_signs_keep_subnormals(place):
    x, y = np.meshgrid(X, X)
    for relation in ("lt", "le", "gt", "ge", "eq", "ne"):
        compare = lambda x, y: getattr(x, f"__{relation}__")(y)  # noqa: B023, E731
        assert_bits(run(PLAIN, compare, place(x), place(y)), compare(x, y), relation)
    signed = run(PLAIN, f.copysign, place(x), place(y))
    assert not sb.diff(signed, np.copysign(x, np.where(y == y, y, 1)))


def test_a_formula_is_its_steps():
    x, y = generator().standard_normal((2, 300)).astype(np.float32)
    chosen = ((x < y) | (x == 1)) & ~(y >= 0.75)
    otherwise = 2 / (1 - sb.tanh(-x * y)) + 3
    assert_bits(fused(everything, x, y), np.where(chosen, np.copysign(abs(x) ** 0.5, y), otherwise))


@pytest.mark.parametrize("name", sorted(PLACES.keys() & {"cuda", "emulated"}))
def test_every_kind_of_step_can_be_fused(name, monkeypatch):
    x, y = np.meshgrid(*[np.concatenate([X, generator().standard_normal(20, np.float32)])] * 2)
    separate, gpu = fused(everything, x, y), PLACES[name]
    with gpu.activated():
        fused(everything, gpu(x), gpu(y))  # its trial takes the separate steps
        monkeypatch.delattr(fusing, "run")
        assert_bits(fused(everything, gpu(x), gpu(y)), separate)


@pytest.mark.parametrize(
    ("formula", "slope"),
    [
        (lambda x: (f.exp(x) - f.exp(-x)) / 2, math.cosh),
        (lambda x: f.atan2(x, 1), lambda x: 1 / (1 + x * x)),
        (rectifiers.softplus, lambda x: 1 / (1 + math.exp(-x))),
        (arithmetic.reciprocal, lambda x: -1 / (x * x)),
    ],
)
def test_both_frameworks_differentiate_it(formula, slope):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x = np.float32([-2.25, -0.4, 0.3, 1.5])
    tensor = torch.tensor(x, requires_grad=True)
    (by_torch,) = torch.autograd.grad(sb.sum(fused(formula, tensor)), tensor)
    by_jax = jax.grad(lambda x: sb.sum(fused(formula, x)))(jax.numpy.asarray(x))
    for found in (by_torch, by_jax):
        np.testing.assert_allclose(found, [slope(z) for z in x.tolist()], rtol=1e-5)


def test_a_formula_cannot_branch_on_an_array():
    with pytest.raises(TypeError, match=r"f\.where"):
        fused(lambda x: x if x > 0 else -x, X)
