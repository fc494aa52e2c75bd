"""Operations that only move or compare values, which every library does exactly."""

import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits._arrays import _library_of
from samebits._core.dtypes import resolve
from samebits._core.layout import Shape


class Moves:
    """For NumPy, and for the libraries that copy its functions."""

    def __init__(self, module: str) -> None:
        self.xp: Any = importlib.import_module(module)

    def permute(self, x: Any, axes: Sequence[int]) -> Any:
        return self.xp.transpose(x, axes)

    def contiguous(self, x: Any) -> Any:
        return self.xp.ascontiguousarray(x) if hasattr(self.xp, "ascontiguousarray") else x

    def pad(self, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
        """Zeros before and after each of the last axes."""
        return self.xp.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths))

    def arange(self, start: int, stop: int, like: Any) -> Any:
        return self.xp.arange(start, stop)

    def zeros(self, shape: Shape, like: Any) -> Any:
        return self.xp.zeros_like(like, shape=shape)

    def take(self, x: Any, index: Any, axis: int) -> Any:
        return x[(slice(None),) * (axis % x.ndim) + (index,)]

    def constant(self, x: Any) -> Any:
        """x without its derivative."""
        return x

    def comparable(self, x: Any) -> Any:
        """Something that has x's sign, and is equal in magnitude wherever x is. NaNs may be too."""
        return self.constant(x)

    def compare(self, relation: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
        return relation(x, y)

    def largest(self, x: Any, axes: tuple[int, ...]) -> Any:
        """The maximum of float32 or float64, keeping the axes. Either sign of zero may come back,
        and a NaN may be overlooked.
        """
        return self.xp.max(x, axes, keepdims=True)


def is_zero(x: Any) -> Any:
    return moves_of(x).comparable(x) == 0


class FlushingMoves(Moves):
    """CuPy, and JAX on the CPU, compare subnormals as zeros. Integers are safe."""

    def comparable(self, x: Any) -> Any:
        if not resolve(x.dtype).is_float:
            return x
        bits = self.contiguous(self.constant(x)).view(f"i{x.dtype.itemsize}").reshape(x.shape)
        size = bits & np.iinfo(bits.dtype).max
        return self.xp.where(bits < 0, -size, size)

    def compare(self, relation: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
        unordered = self.xp.isnan(x) | self.xp.isnan(y)
        ordered = relation(self.comparable(x), self.comparable(y))
        return ordered | unordered if relation is operator.ne else ordered & ~unordered

    def largest(self, x: Any, axes: tuple[int, ...]) -> Any:
        integer = np.dtype(f"i{x.dtype.itemsize}")

        def ordered(bits: Any) -> Any:
            return self.xp.where(bits < 0, bits ^ np.iinfo(integer).max, bits)

        bits = self.contiguous(x).view(integer)
        return ordered(self.xp.max(ordered(bits), axes, keepdims=True)).view(x.dtype)


class JaxMoves(FlushingMoves):
    def constant(self, x: Any) -> Any:
        return importlib.import_module("jax").lax.stop_gradient(x)


class TorchMoves(Moves):
    def permute(self, x: Any, axes: Sequence[int]) -> Any:
        return x.permute(tuple(axes))

    def contiguous(self, x: Any) -> Any:
        return x.contiguous()

    def pad(self, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
        return self.xp.constant_pad_nd(x, [n for pair in reversed(widths) for n in pair])

    def arange(self, start: int, stop: int, like: Any) -> Any:
        return self.xp.arange(start, stop, device=like.device)

    def zeros(self, shape: Shape, like: Any) -> Any:
        return like.new_zeros(shape)

    def constant(self, x: Any) -> Any:
        return x.detach()

    def largest(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.amax(axes, keepdim=True) if axes else x


_KINDS = {
    "numpy": (Moves, "numpy"),
    "cupy": (FlushingMoves, "cupy"),
    "jax": (JaxMoves, "jax.numpy"),
    "torch": (TorchMoves, "torch"),
}
_known: dict[type, Moves] = {}


def moves_of(array: Any) -> Moves:
    if type(array) not in _known:
        kind, module = _KINDS[_library_of(array).name.lower()]
        _known[type(array)] = kind(module)
    return _known[type(array)]
