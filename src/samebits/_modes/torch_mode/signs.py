"""Magnitudes and signs. Each device gives a computed NaN its own sign, so every NaN is positive."""

from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._modes.torch_mode.tables import STOCK, Stock, replaces

_COMPLEX = (torch.complex64, torch.complex128)


def _with_positive_nans(x: Tensor | float) -> Any:
    if not isinstance(x, torch.Tensor):
        return x if x == x else 1.0
    return x.masked_fill(x.isnan(), 1) if x.is_floating_point() else x


@replaces("signbit")
def sign_bit(x: Tensor) -> Any:
    return x.signbit() & (x == x)


@replaces("copysign", integers_too=True)
def copy_sign(x: Tensor, y: Tensor | float) -> Any:
    if not isinstance(y, torch.Tensor):
        return Stock((x, _with_positive_nans(y)))
    return torch.copysign(x, _with_positive_nans(y))


@replaces("neg", any_float=True, complex_too=True)
def negative(z: Tensor) -> Any:
    """On complex numbers the CPU's vector loop subtracts from zero, which loses a zero's sign."""
    if not z.is_complex():
        return STOCK
    return torch.view_as_complex(-torch.view_as_real(z.resolve_conj()).contiguous())


@replaces("abs", any_float=True, complex_too=True)
def magnitude(z: Tensor) -> Any:
    """Correctly rounded. As in C's hypot, an infinite part outranks a NaN."""
    if not z.is_complex():
        return STOCK
    return sb.abs(z) if z.dtype in _COMPLEX else NotImplemented


@replaces("sgn", any_float=True, complex_too=True)
def direction(z: Tensor) -> Any:
    """Each part over the magnitude, and 0 for 0."""
    if (size := magnitude(z)) is STOCK or size is NotImplemented:
        return size
    parts, size = torch.view_as_real(z.resolve_conj()), size[..., None]
    return torch.view_as_complex(torch.where(size == 0, 0, sb.divide(parts, size)).contiguous())
