"""The checker clears honest transforms, and no others."""

import numpy as np
import pytest
import scipy.fft
from samples import generator

import samebits as sb


def signals(n, dtype):
    """Noise, an impulse, a constant, a tone and a ramp: from a flat spectrum to a single spike."""
    k = np.arange(n)
    lines = generator(n).standard_normal(n), k == 3, 0.1 + 0 * k, np.cos(2 * np.pi * 5 * k / n), k
    return np.stack(lines).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [6, 97, 1000, 1009, 4096])
def test_honest_transforms_are_within_a_good_algorithms_bound(n, dtype):
    x = signals(n, dtype)
    for name in ("fft", "rfft", "irfft", "ihfft", "ifft2", "irfftn"):
        operand = x if name in ("rfft", "ihfft") else x + 1j * x[:, ::-1]
        result = getattr(scipy.fft, name)(operand, norm="ortho")
        finding = sb.judge(result, name, operand, norm="ortho")
        assert finding.verdict.ok, finding
        assert not finding.inaccurate


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_faulty_transforms_are_not_cleared(dtype):
    x = generator().standard_normal((4, 256)).astype(dtype)
    right = scipy.fft.fft(x)
    slightly_off = right.copy()
    slightly_off[2, 77] += 1e4 * np.finfo(dtype).eps * abs(right).max()
    for result in (right.conj(), right / 16, right[::-1], slightly_off, right * np.nan):
        assert sb.judge(result, sb.fft.fft, x).verdict == "wrong"
    narrowed = scipy.fft.fft(x.astype(np.float16).astype(dtype))
    finding = sb.judge(narrowed, "fft", x)
    assert (finding.verdict, finding.precision) == ("reduced_precision", "float16")


def test_an_infinity_excuses_only_its_own_line():
    x = generator().standard_normal((3, 64)).astype(np.float32)
    x[0, 5], x[1] = np.inf, x[1] * 1e37
    result = scipy.fft.rfft(x)
    assert sb.judge(result, "rfft", x).verdict == "unchecked"
    result[0] = complex(np.nan, np.inf)
    assert sb.judge(result, "rfft", x).verdict == "rounding"
    result[2, 3] = 0
    assert sb.judge(result, "rfft", x).verdict == "wrong"


def test_each_librarys_transforms_are_judged(place):
    if place.name in ("cuda", "emulated"):
        pytest.skip("samebits' own arrays have no transforms of their own")
    modules = {"numpy": "numpy", "torch": "torch", "jax": "jax.numpy", "cupy": "cupy"}
    xp = pytest.importorskip(modules[place.name.partition("-")[0]])

    def there_and_back(x):
        return xp.fft.irfft(xp.fft.fft(xp.fft.rfft2(x), 12))

    report = sb.check(there_and_back, place(signals(30, np.float32)))
    assert report.verdict == "rounding", report
    assert sum(finding.calls for finding in report.findings if "fft" in finding.operation) == 3
