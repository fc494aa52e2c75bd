"""JAX's Fourier transform."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax.lax import FftType

from samebits import fft
from samebits._modes.jax_mode.rules import Array, Rule

_TRANSFORMS = {
    FftType.FFT: fft.fftn,
    FftType.IFFT: fft.ifftn,
    FftType.RFFT: fft.rfftn,
    FftType.IRFFT: fft.irfftn,
}


def _transform(x: Array, *, fft_type: FftType, fft_lengths: Sequence[int], out: Any) -> Array:
    if 0 in out.shape:
        return jnp.zeros(out.shape, out.dtype)
    return _TRANSFORMS[fft_type](x, fft_lengths)


RULES: dict[str, Rule] = {"fft": _transform}
