"""The rows for Fourier transforms. A complex input has a last axis of two parts."""

import fourier_oracle

from samebits._plans.cuda.families import FOURIER_POWERS
from samebits._selftest.fft_operations import in_pairs
from samebits._selftest.rows import Row


def float_rows(dtype):
    def row(operation, shape, options="", pattern="plain", module=f"fourier/{dtype}"):
        return Row(operation, (f"{dtype} {shape} {pattern}",), options, module)

    # Between them, the quick rows take every radix, step and kind of pass.
    yield row("fft", "3x32x2")
    yield row("irfft", "257x2")
    yield row("ifft", "2x420x2", "norm=1")
    yield row("fft", "2x418x2")
    yield row("fft", "397x2")
    yield row("rfft", "2x64")
    yield row("rfft", "3x45")
    yield row("irfft", "2x33x2")
    yield row("hfft", "4x8x2", "n=15")
    yield row("fftn", "6x5x16x2", "norm=2")
    yield row("fft", "9x16x2", pattern="special")
    yield row("ifft", "2x48x2", pattern="tiny")
    yield row("fft", "4320x2")
    for n in FOURIER_POWERS:
        power = f"fourier_{n}/{dtype}"
        yield row("fft", f"3x{n}x2" if n <= 512 else f"{n}x2", module=power)
        yield row("rfft", f"{2 * n}", module=power)
        if n <= 256:
            yield row("ifft", f"{n - 6}x3x2", f"n={n} axis=0 norm=1", module=power)
    for first, twisted in ((128, 64), (128, 128), (256, 256)):
        yield row("fft", f"{first * twisted}x2", module=f"fourier_{twisted}/{dtype}")
    yield row("fft", "1009x2", module="-")
    yield row("ihfft", "19x30", "n=26 axis=0", "wide layout=reversed", "-")
    yield row("rfftn", "17x12", "s=20,10", "plain layout=F", "-")
    yield row("irfftn", "3x18x9x2", module="-")
    yield row("fft", "5x12x2", pattern="huge", module="-")


def all_rows():
    yield from float_rows("float32")
    yield from float_rows("float64")


def answer(row):
    transform = fourier_oracle.TRANSFORMS[row.operation]
    return in_pairs(row.operation, transform, *row.inputs(), **row.keywords())
