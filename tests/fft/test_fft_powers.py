"""Lengths that are powers of two have GPU kernels of their own, with the same bits."""

import numpy as np
import pytest
from places import PLACES
from test_fft import FLOATS, assert_same, check, data

import samebits as sb
from samebits._plans.cuda.families import FOURIER_POWERS


@pytest.fixture(params=[name for name in PLACES if name in ("emulated", "cuda")])
def gpu(request):
    return PLACES[request.param]


@pytest.mark.parametrize("dtype", FLOATS)
def test_they_have_the_oracles_bits(gpu, dtype):
    for n in FOURIER_POWERS[:4]:
        check(gpu, "ifft", dtype, (2, n), norm="ortho")
        check(gpu, "rfft", dtype, (1, 2 * n))
    for kind in ("zeros", "tiny", "huge", "special"):
        check(gpu, "ifft", dtype, (2, 64), kind)
        check(gpu, "ihfft", dtype, (2, 128), kind)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n", FOURIER_POWERS)
def test_every_layout_has_the_processors_bits(gpu, dtype, n):
    lines = 4096 // n + 1  # a full block and a part of one
    z, x = data("fft", dtype, (lines, n)), data("rfft", dtype, (lines, 2 * n))
    for name, source, options in (
        ("fft", z, {}),
        ("ifft", z[:, ::-1], {}),
        ("fft", np.asfortranarray(z), {}),
        ("ifft", z.T, {"axis": 0}),
        ("fft", z.T.copy(), {"axis": 0}),
        ("fft", z[:, : n - 5], {"n": n}),
        ("fft", x, {"n": n}),
        ("rfft", x, {}),
        ("rfft", x[:, 1:], {"n": 2 * n}),
        ("ihfft", x.T.copy(), {"axis": 0}),
    ):
        transform = getattr(sb.fft, name)
        assert_same(transform(gpu(source), **options), transform(source, **options), name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_their_sections_of_long_lines_have_the_processors_bits(gpu, dtype):
    for name, shape in (("fft", (2, 2**13)), ("ifft", (2**15,)), ("fft", (64 * 67,))):
        x, transform = data(name, dtype, shape), getattr(sb.fft, name)
        assert_same(transform(gpu(x)), transform(x), f"{name} of {shape}")
