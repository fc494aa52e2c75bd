"""The frequency of each element of a spectrum, and the shifts that put zero in the middle."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits import _arrays
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import FLOAT64, default_type, resolve
from samebits._core.layout import Shape
from samebits._plans import default_float_mode
from samebits._primitives import convert, differentiable
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import as_axes, check_axes
from samebits.fft._arguments import as_length


def _frequencies(name: str, n: Any, d: Any, dtype: Any, like: Any, is_half: bool) -> Any:
    if (n := as_length(name, n)) < 1:
        raise ValueError(f"{name}() needs a length of at least 1, not {n}.")
    if not isinstance(d, numbers.Real):
        raise TypeError(f"{name}() needs a real number for the spacing d, not {d!r}.")
    like = None if like is None else _arrays.token(like)
    x64 = like is None or _arrays.describe_any(like).library.x64
    wanted = default_type(FLOAT64, x64) if dtype is None else resolve(dtype)
    if not wanted.is_float or default_type(wanted, x64) is not wanted:
        raise TypeError(f"{name}() cannot give {wanted} here. Ask for float32, or leave dtype out.")
    index = np.arange(n // 2 + 1) if is_half else (np.arange(n) + n // 2) % n - n // 2
    with default_float_mode():
        if (period := n * float(d)) == 0:
            raise ValueError(f"{name}() needs a spacing d that is not zero.")
        frequencies = convert(index * (1 / period), wanted)
    return frequencies if like is None else _arrays.like(like, frequencies)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, like: Array | None = None) -> Any:
    """The frequencies of `fft` for n samples, d apart: k * (1 / (n * d)) in float64, as in NumPy.

    They are rounded to `dtype`, and put in the library and on the device of the array `like`.
    """
    return _frequencies("fftfreq", n, d, dtype, like, False)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, like: Array | None = None) -> Any:
    """The n // 2 + 1 frequencies of `rfft`; see `fftfreq`."""
    return _frequencies("rfftfreq", n, d, dtype, like, True)


def _roll_derivative(g: Array, shifts: Shape, axes: Shape) -> Gradients:
    """JAX's own adds up padded pieces, which would flush subnormals."""
    return {"x": lambda: _roll(g, tuple(-shift for shift in shifts), axes)}


@differentiable(_roll_derivative, module=__name__)
def _roll(x: Array, shifts: Shape, axes: Shape) -> Any:
    return moves_of(x).xp.roll(x, shifts, axes)


def _rolled(name: str, x: Any, axes: Any, sign: int) -> Any:
    x = x if _arrays.is_array(x) else _arrays.to_numpy_any(x)
    chosen = tuple(check_axes(name, as_axes(name, axes), x.ndim))
    shifts = tuple(sign * (x.shape[axis] // 2) for axis in chosen)
    return _roll(x, shifts, chosen) if chosen else x


def fftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Any:
    """A spectrum with frequency zero in the middle of these axes, by default of all."""
    return _rolled("fftshift", x, axes, 1)


def ifftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Any:
    """The inverse of `fftshift`."""
    return _rolled("ifftshift", x, axes, -1)
