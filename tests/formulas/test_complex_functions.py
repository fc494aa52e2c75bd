"""The complex elementary functions: against MPC, and the same bits in every library."""

import cmath
import functools

import complex_function_oracle as oracle
import complex_function_samples as samples
import numpy as np
import pytest
from checks import assert_bits
from places import PLACES

import samebits as sb
from samebits._arrays import to_numpy_any
from samebits._formulas import complex_functions

UNARY = sorted(oracle.FUNCTIONS.keys() - {"pow"})
TYPES = "complex64", "complex128"
EXPONENTS = 0, 1, 2, 3, -1, -2, 37, -63, 64, 0.5, -2.5, 2 + 0j, 1 + 1j


def parts(z):
    z = np.asarray(to_numpy_any(z))
    return np.stack([z.real, z.imag], -1)


@functools.cache
def arguments(name, dtype):
    hard = samples.arguments(name, dtype, 4, np.random.default_rng(0))
    return np.concatenate([hard, samples.special_values(dtype)])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", UNARY)
def test_the_error_is_within_its_documented_bound(name, dtype):
    z = samples.arguments(name, dtype, 12, np.random.default_rng(2))
    found = getattr(sb, name)(z)
    each, whole = oracle.errors(found, oracle.exact(name, z))
    assert found.dtype == dtype
    assert (whole if name in samples.WHOLE_ONLY else each).max() <= samples.BOUNDS[dtype]


@pytest.mark.parametrize("name", [*oracle.IN_MPC, "log2"])
def test_cuts_and_special_values_are_those_of_c(name):
    z = samples.special_values("complex128")
    right = np.array([complex(w) for w in oracle.exact(name, z)])
    # C17 gives these a number where MPC, like C99, has NaN.
    x, y = (z.imag, z.real) if name == "tan" else (z.real, z.imag)
    if name in ("tan", "tanh"):
        at = (x == 0) & ~np.isfinite(y)
        (right.imag if name == "tan" else right.real)[at] = x[at]
    if name == "acosh":
        right.imag[(x == 0) & np.isnan(y)] = np.pi / 2
    found, right = parts(getattr(sb, name)(z)), parts(right)
    np.testing.assert_allclose(abs(found), abs(right), rtol=1e-15, atol=0)
    # C leaves a sign open beside a NaN, and in exp(-inf + i inf).
    is_fixed = ~np.isnan(right).any(1) & (np.isfinite(y) | (name != "exp"))
    np.testing.assert_array_equal(np.signbit(found[is_fixed]), np.signbit(right[is_fixed]))


def test_the_functions_that_c_lacks_have_their_limits():
    inf, nan = np.inf, np.nan
    for function, z, right in (
        (sb.rsqrt, complex(0, 0), complex(inf, -0.0)),
        (sb.rsqrt, complex(nan, inf), complex(0, -0.0)),
        (sb.rsqrt, complex(-4, -0.0), complex(0, 0.5)),
        (sb.log1p, complex(-1, 0), complex(-inf, 0)),
        (sb.log1p, complex(-2, -0.0), complex(0, -np.pi)),
        (sb.expm1, complex(-inf, nan), complex(-1, 0)),
        (sb.exp2, complex(10, -0.0), complex(1024, -0.0)),
        (sb.sigmoid, complex(inf, inf), complex(1, 0)),
        (sb.sigmoid, complex(-inf, -inf), complex(0, -0.0)),
        (sb.log2, complex(8, 0), complex(3, 0)),
        (sb.log10, complex(1000, 0), complex(3, 0)),
    ):
        assert_bits(parts(function(z)), parts(right), f"{function.__name__}({z})")


@pytest.mark.parametrize("dtype", TYPES)
def test_every_library_gives_the_same_bits(place, dtype):
    few = place.slow or place.compiles_each_shape
    for name in ("exp", "log1p", "acosh")[: 1 if place.slow else 3] if few else UNARY:
        z = arguments(name, dtype)
        found = getattr(sb, name)(place(z))
        assert place.holds(found)
        assert_bits(parts(found), parts(getattr(sb, name)(z)), name)


def test_separate_steps_give_the_bits_of_the_fused_kernels(monkeypatch):
    def results():
        return [parts(getattr(sb, name)(arguments(name, t))) for name in UNARY for t in TYPES]

    fused = results()
    monkeypatch.setattr(complex_functions, "launch_of", lambda *_: None)
    for stepwise, expected in zip(results(), fused, strict=True):
        assert_bits(stepwise, expected)


def test_dtype_names_the_type_of_the_one_rounding():
    z = arguments("tan", "complex64")
    assert_bits(parts(sb.tan(z, dtype=complex)), parts(sb.tan(z.astype(complex))))
    assert sb.sqrt(np.float32([-4]), dtype="complex64").tolist() == [2j]
    assert sb.sqrt([-4, 0j]).tolist() == [2j, 0]
    with pytest.raises(TypeError, match="complex result"):
        sb.exp(z, dtype=np.float32)
    with pytest.raises(TypeError, match="real numbers only"):
        sb.erf(z)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_power_is_within_its_documented_bound(dtype):
    rng = np.random.default_rng(3)
    z = samples.joined(*np.ldexp(rng.normal(size=(2, 400)), rng.integers(-6, 6, 400)), dtype)
    w = samples.joined(*rng.normal(size=(2, 400)) * 3, dtype)
    w[:100] = rng.integers(-15, 16, 100)
    whole = oracle.errors(sb.pow(z, w), oracle.exact("pow", z, w))[1]
    general = 0.501 if dtype == "complex64" else 3 * (1 + abs(w * np.log(z)))
    assert (whole <= np.where(w.imag == 0, 3 * abs(w), general)).all()


@pytest.mark.parametrize("dtype", TYPES)
def test_only_the_value_of_an_exponent_decides_the_bits(dtype):
    z = arguments("log", dtype)
    together = sb.pow(z, np.array(EXPONENTS, dtype)[:, None])
    for exponent, row in zip(EXPONENTS, together, strict=True):
        assert_bits(parts(sb.pow(z, exponent)), parts(row), exponent)
    assert_bits(parts(sb.pow(z, 2)), parts(sb.multiply(z, z)))
    assert_bits(parts(sb.pow(2, z)), parts(sb.pow(np.full_like(z, 2), z)))
    assert sb.pow(1j, np.arange(5)).tolist() == [1, 1j, -1, -1j, 1]
    assert sb.pow(0j, [0, 2.5, 1 + 1j]).tolist() == [1, 0, 0]


def test_powers_have_the_same_bits_in_every_library(place):
    if place.slow:
        pytest.skip("the emulator would take long")
    z = arguments("log", "complex64")
    w = np.resize(np.array(EXPONENTS, z.dtype), len(z))
    assert_bits(parts(sb.pow(place(z), place(w))), parts(sb.pow(z, w)))
    assert_bits(parts(sb.pow(place(z), -2.5)), parts(sb.pow(z, -2.5)))


POINTS = np.array([0.3 + 0.4j, -1.5 + 0.2j, 0.2 - 1.7j, -2 - 3j])
ON_CUTS = np.array([complex(-2, 0), complex(-2, -0.0), complex(0, 2), complex(-0.0, 2), 2 + 0j])


def slope(function, z):
    """By a central difference along a cut, if z lies on one."""
    step = np.where(z.real == 0, 1e-6j, 1e-6)
    ends = [
        samples.joined(*np.where(parts(h) == 0, parts(z), parts(z + h)).T, z.dtype)
        for h in (step, -step)
    ]
    return (function(ends[0]) - function(ends[1])) / (2 * step)


CALLS = {
    **{name: getattr(sb, name) for name in UNARY},
    "cube": lambda z: sb.pow(z, 3),
    "to a number": lambda z: sb.pow(z, 0.3 + 1j),
    "of a number": lambda z: sb.pow(2.5, z),
    "to itself": lambda z: sb.pow(z, z),
}


@pytest.mark.skipif("torch-cpu" not in PLACES, reason="needs PyTorch")
def test_derivatives_in_pytorch():
    import torch

    z, g = np.concatenate([POINTS, ON_CUTS]), cmath.exp(0.7j)
    for name, call in CALLS.items():
        x = torch.tensor(z, requires_grad=True)
        call(x).backward(torch.full_like(x, g))
        np.testing.assert_allclose(x.grad, g * slope(call, z).conj(), 1e-7, 1e-9, err_msg=name)
    real = torch.tensor([-4.0], requires_grad=True)
    sb.sqrt(real, dtype=torch.complex64).imag.backward()
    assert real.grad.tolist() == [-0.25]
    x = torch.tensor(POINTS[:2], requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda z: sb.asinh(sb.tan(sb.pow(z, z))), [x])


@pytest.mark.skipif("jax-cpu" not in PLACES, reason="needs JAX")
def test_jit_vmap_and_grad_work_without_jaxs_64_bit_types():
    import jax

    z = POINTS.astype(np.complex64)

    def call(z):
        return sb.pow(sb.exp(z), 0.5 + 1j)

    with jax.enable_x64(False):
        value, gradient = jax.jit(jax.vmap(jax.value_and_grad(call, holomorphic=True)))(z)
    assert_bits(parts(value), parts(call(z)))
    np.testing.assert_allclose(gradient, slope(call, POINTS), 1e-5)
