"""Claims for each library's Fourier transforms."""

import functools
from collections.abc import Callable
from typing import Any

from samebits._checker.judging import fourier
from samebits.fft import _aten_steps as aten_steps
from samebits.fft._transform import Steps

Rules = dict[str, Callable[..., Any]]


def _in_torch(steps_of: Callable[..., Steps], x: Any, dim: list[int], *options: Any) -> Any:
    return fourier.claim_of(x, steps_of(x.shape, dim, *options)) if dim else None


def _in_jax(x: Any, *, fft_type: Any, fft_lengths: Any, **_: Any) -> Any:
    return fourier.CLAIMS[f"{fft_type.name.lower()}n"](x, fft_lengths)


NUMPY_RULES: Rules = {f"fft.{name}": claim for name, claim in fourier.CLAIMS.items()}
TORCH_RULES: Rules = {
    "_fft_c2c": functools.partial(_in_torch, aten_steps.complex_to_complex),
    "_fft_r2c": functools.partial(_in_torch, aten_steps.real_to_complex),
    "_fft_c2r": functools.partial(_in_torch, aten_steps.complex_to_real),
}
JAX_RULES: Rules = {"fft": _in_jax}
