"""sb.fft follows its documented graph to the bit, wherever and however it runs."""

import functools
import threading

import fourier_oracle
import numpy as np
import pytest
import scipy.fft
from checks import assert_bits
from fourier_oracle import TRANSFORMS
from samples import generator, restrided, sample

import samebits as sb
from samebits._arrays import to_numpy_any
from samebits._core import settings
from samebits._plans.work import fourier_graph

FLOATS = ("float32", "float64")


def data(name, dtype, shape, kind=None):
    """What that transform takes."""
    shape = (*shape, 2)
    parts = sample(kind, dtype, shape) if kind else generator(shape).standard_normal(shape, dtype)
    is_real = name.startswith(("rfft", "ihfft"))
    return parts[..., 0].copy() if is_real else parts.view(f"c{2 * parts.itemsize}")[..., 0]


def assert_same(actual, expected, context=""):
    __tracebackhide__ = True
    actual, expected = (np.ascontiguousarray(to_numpy_any(z)) for z in (actual, expected))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    assert_bits(actual.view(actual.real.dtype), expected.view(expected.real.dtype), context)


@functools.cache
def answer(name, dtype, shape, kind=None, **options):
    return TRANSFORMS[name](data(name, dtype, shape, kind), **options)


def check(place, name, dtype, shape, kind=None, **options):
    __tracebackhide__ = True
    x = data(name, dtype, shape, kind)
    placed = place(x)
    result = getattr(sb.fft, name)(placed, **options)
    assert place.holds(result)
    context = f"{name} of {dtype} {shape} {kind} {options}"
    assert_same(result, answer(name, dtype, shape, kind, **options), context)
    assert_same(placed, x, f"the input of {context}")


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_kind_of_length_has_the_oracles_bits(engine, dtype):
    for n in (1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 18, 19, 32, 35, 64, 121, 128, 397):
        check(engine, "fft", dtype, (2, n))
        check(engine, "rfft", dtype, (1, n))
        check(engine, "irfft", dtype, (2, n // 2 + 1), n=n)
    check(engine, "ihfft", dtype, (1, 794), norm="ortho")
    check(engine, "hfft", dtype, (1, 398), norm="forward")
    check(engine, "ifft", dtype, (1, 641))


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_have_the_oracles_bits(engine, dtype):
    for kind in ("zeros", "tiny", "huge", "wide", "special"):
        for name in ("ifft", "rfft", "irfft"):
            check(engine, name, dtype, (9, 12), kind)


def test_every_library_has_the_oracles_bits(place):
    for name, dtype in zip(TRANSFORMS, FLOATS * 5, strict=True):
        check(place, name, dtype, (3, 4, 6), norm="ortho")


def test_lines_are_cut_and_padded(engine):
    for name in ("ifft", "rfft", "hfft"):
        for n in (1, 4, 7, 18, 19):
            check(engine, name, "float32", (7, 17), n=n, axis=0)
    for name in ("fftn", "rfftn", "irfftn"):
        check(engine, name, "float64", (4, 5, 6), s=(7, 3), axes=(2, 0))
        check(engine, name, "float32", (4, 5, 6), s=(6, 5, 8), axes=(1, 0, 1))


@pytest.fixture
def short_sections(monkeypatch):
    """So that lines which the oracle can afford take three and four passes."""
    for module in (fourier_graph, fourier_oracle):
        monkeypatch.setattr(module, "LONGEST_WHOLE", 32)
        monkeypatch.setattr(module, "LONGEST_SECTION", 12)
    monkeypatch.setattr(fourier_graph, "sections", fourier_graph.sections.__wrapped__)
    with settings.override():
        yield


def test_long_lines_have_the_oracles_bits(engine, short_sections):
    for name, shape, n in (
        ("fft", (1, 2310), 2310),
        ("ifft", (3, 300), 360),
        ("ifft", (1, 397), 397),
        ("ihfft", (2, 199), 200),
        ("rfft", (2, 99), 99),
        ("irfft", (2, 101), 200),
        ("hfft", (2, 40), 99),
    ):
        check(engine, name, "float32", shape, n=n, axis=1)
    check(engine, "ifftn", "float64", (40, 18), axes=(0, 1), norm="forward")


def test_the_roots_of_a_long_real_transform():
    z = data("fft", "float64", (8200,))
    x = z.view(np.float64)
    with pytest.MonkeyPatch.context() as patch:  # the complex part is tested above
        patch.setattr(fourier_oracle, "forward", sb.fft.fft)
        assert_same(sb.fft.rfft(x), TRANSFORMS["rfft"](x))


@pytest.mark.parametrize("name", ["ifft", "rfft", "irfft"])
def test_a_line_does_not_depend_on_its_batch_or_layout(engine, name):
    transform, lines = getattr(sb.fft, name), 3 if engine.slow else 35
    if settings.current().force_exact:
        lines = 2  # only the tables differ
    for dtype, n in (("float32", 96), ("float64", 45), ("float32", 401), ("float64", 8448)):
        x = data(name, dtype, (lines if n < 1000 else lines // 4 + 2, n))
        alone = np.stack([transform(line, n) for line in x])
        views = {"whole": x, **restrided(x)}
        for layout in ("whole", "fortran") if engine.slow or n > 1000 else views:
            assert_same(transform(engine(views[layout]), n), alone, f"{n} {layout}")
        columns = transform(engine(np.ascontiguousarray(x.T)), n, 0)
        assert_same(columns, alone.T, f"{n} by columns")
        repeated = np.broadcast_to(x[0], (2, n))
        assert_same(transform(engine(repeated), n), alone[[0, 0]], f"{n} broadcast")


def test_large_transforms_agree_between_threads_levels_and_devices(hardware):
    for name, shape in (("fft", (37**3,)), ("rfftn", (40, 48, 50)), ("ifft", (2, 10007))):
        x = data(name, "float32", shape)
        with settings.override(threads=1, simd=settings.simd_levels()[:2][-1]):
            alone = getattr(sb.fft, name)(x)
        with settings.override(threads=3):
            assert_same(getattr(sb.fft, name)(hardware(x)), alone, name)
        right = getattr(np.fft, name)(x.astype(np.result_type(x, np.float64)))
        assert np.linalg.norm(alone - right) < 4e-7 * np.linalg.norm(right)


def test_threads_may_race_for_a_new_table():
    x, results = data("fft", "float64", (3, 3001)), []
    workers = [threading.Thread(target=lambda: results.append(sb.fft.fft(x))) for _ in range(4)]
    with settings.override():
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    assert len(results) == 4
    for result in results:
        assert_same(result, sb.fft.fft(x))


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs a long double")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_the_error_is_within_a_quarter_of_pocketffts(name, dtype):
    for n in (8, 12, 97, 256, 271, 397, 1000, 1009, 4096, 6561, 10007):
        x = data(name, dtype, (16384 // n, n))
        true = getattr(scipy.fft, name)(x.astype(np.result_type(x, np.longdouble)), n)
        ours, theirs = (np.linalg.norm(getattr(m, name)(x, n) - true) for m in (sb.fft, scipy.fft))
        assert ours <= 1.25 * theirs, n


@pytest.mark.parametrize("norm", [None, "backward", "ortho", "forward"])
def test_the_arguments_mean_what_numpys_do(norm):
    for name in set(sb.fft.__all__) - {"fftfreq", "rfftfreq", "fftshift", "ifftshift"}:
        x = data(name, "float64", (4, 5, 6))
        several = {"s": (3, 8), "axes": (2, 0)}, {"s": (-1, -1), "axes": (0, 1)}, {"axes": [1]}
        for options in ({}, *(several if name[-1] in "2n" else [{"n": 9, "axis": 1}])):
            ours, theirs = (getattr(m, name)(x, norm=norm, **options) for m in (sb.fft, np.fft))
            np.testing.assert_allclose(ours, theirs, atol=1e-13, strict=True, err_msg=name)


def test_other_types_are_converted_first():
    for dtype, wide in (("float16", "float32"), ("int8", "float64"), ("bool", "float64")):
        x = np.arange(6).astype(dtype)
        assert_same(sb.fft.rfft(x), sb.fft.rfft(x.astype(wide)))
    assert_same(sb.fft.fft([1, 2j]), np.array([1 + 2j, 1 - 2j]))
    assert_same(sb.fft.irfft(np.ones(3, ">f4")), np.float32([1, 0, 0, 0]))
    x = data("rfft", "float32", (3, 20))
    assert_same(sb.fft.ifft(x), sb.fft.ifft(x.astype(np.complex64)))


def test_empty_arrays(place):
    assert sb.fft.rfft(place(np.zeros((0, 8)))).shape == (0, 5)
    assert_same(sb.fft.fft(place(np.zeros((2, 0), np.float32)), 3), np.zeros((2, 3), np.complex64))
    assert_same(sb.fft.irfft2(place(np.zeros((0, 3))), (2, 4)), np.zeros((2, 4)))


def test_out_may_be_the_input():
    x = data("fft", "float32", (3, 10))
    expected = sb.fft.fft2(x)
    assert sb.fft.fft2(x, out=x) is x
    assert_same(x, expected)


def test_frequencies_and_shifts_are_numpys(place):
    like = place(np.zeros(1))
    for n in (1, 6, 7):
        assert_bits(sb.fft.fftfreq(n, 0.3, like=like), np.fft.fftfreq(n, 0.3))
        narrow = sb.fft.rfftfreq(n, dtype=np.float32, like=like)
        assert place.holds(narrow)
        assert_bits(narrow, np.fft.rfftfreq(n).astype(np.float32))
    if place.name not in ("cuda", "emulated"):  # samebits' own arrays cannot be rolled
        x = data("fft", "float32", (4, 5))
        for axes in (None, -1, (0, 1)):
            assert_same(sb.fft.fftshift(place(x), axes), np.fft.fftshift(x, axes))
            assert_same(sb.fft.ifftshift(place(x), axes), np.fft.ifftshift(x, axes))


X = np.ones((2, 4))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: sb.fft.fft(X, 0), ValueError, r"fft\(\) got the length 0 for axis -1"),
        (lambda: sb.fft.fft(X, -1), ValueError, "the length -1"),
        (lambda: sb.fft.fft(X, 2**61 - 1), ValueError, r"from 1 to 2\*\*32"),
        (lambda: sb.fft.fft(X, 4.0), TypeError, "whole number for a length, not 4.0"),
        (lambda: sb.fft.fft(X, axis=2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda: sb.fft.fft(1.0), np.exceptions.AxisError, "dimension 0"),
        (lambda: sb.fft.fft2(X[0]), np.exceptions.AxisError, r"fft2\(\)"),
        (lambda: sb.fft.fft(X, norm="unit"), ValueError, '"ortho" or "forward", not .unit.'),
        (lambda: sb.fft.fft(X, norm=[]), ValueError, "needs the norm"),
        (lambda: sb.fft.fft(X[:, :0]), ValueError, "no points to transform"),
        (lambda: sb.fft.irfft(X[:, :1]), ValueError, "Give the length of the result"),
        (lambda: sb.fft.rfft(X + 1j), TypeError, "takes real numbers, and got complex128"),
        (lambda: sb.fft.fftn(X, (2, 2), (0,)), ValueError, "one length for each axis"),
        (lambda: sb.fft.fftn(X, 4), TypeError, r"Write s=\(4,\)"),
        (lambda: sb.fft.rfftn(X, axes=()), ValueError, "needs an axis"),
        (lambda: sb.fft.fft(X, out=X), ValueError, "complex128 for out, and got .* float64"),
        (lambda: sb.fft.fft(X, out=[]), TypeError, "cannot write into a list"),
        (lambda: sb.fft.fft(["a"]), TypeError, "samebits works on"),
        (lambda: sb.fft.fftfreq(0), ValueError, "at least 1"),
        (lambda: sb.fft.fftfreq(4, 0), ValueError, "not zero"),
        (lambda: sb.fft.rfftfreq(4, dtype=int), TypeError, "cannot give int64"),
    ],
)
def test_bad_arguments_are_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
