"""Fourier transforms of any length, whose bits depend only on the values along a line.

Each length has one graph of butterflies, with correctly rounded roots of unity, which every device
follows. The error is about that of NumPy's transforms. docs/fft.md has the definition.
"""

from samebits.fft._frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from samebits.fft._functions import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
