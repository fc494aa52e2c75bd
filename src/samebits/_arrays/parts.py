"""Complex arrays and their parts. Only bits move, and PyTorch and JAX differentiate each step.

`pairs` are a real array with a last axis of two: the real part, and then the imaginary part.
"""

import contextlib
import importlib
from typing import Any

import numpy as np

from samebits._arrays import _library_of, own_arrays
from samebits._arrays.numpy_arrays import check_depth
from samebits._core.dtypes import FLOAT32, FLOAT64, complex_for, resolve, resolve_any


class _NumpyParts:
    def __init__(self, module: str) -> None:
        self.xp: Any = importlib.import_module(module)

    def as_pairs(self, z: Any) -> Any:
        z = _library_of(z).to_numpy(z)
        return z[..., None].view(z.real.dtype)

    def from_pairs(self, pairs: Any) -> Any:
        if pairs.strides[-1] != pairs.itemsize:
            pairs = pairs.copy()
        return pairs.view(f"c{2 * pairs.itemsize}")[..., 0][()]

    def split(self, z: Any) -> tuple[Any, Any]:
        pairs = self.as_pairs(z)
        return pairs[..., 0], pairs[..., 1]

    def join(self, real: Any, imaginary: Any) -> Any:
        shape = np.broadcast_shapes(real.shape, imaginary.shape)
        words = self.xp.empty((*shape, 2), f"u{real.itemsize}")  # CuPy's float copies may flush
        words[..., 0], words[..., 1] = real.view(words.dtype), imaginary.view(words.dtype)
        return self.from_pairs(words.view(real.dtype))


class _CupyParts(_NumpyParts):
    def as_pairs(self, z: Any) -> Any:
        part = resolve_any(z.dtype).part
        return self.xp.ndarray((*z.shape, 2), part.numpy, z.data, (*z.strides, part.size))

    def from_pairs(self, pairs: Any) -> Any:
        words = self.xp.ascontiguousarray(pairs.view(f"u{pairs.itemsize}"))
        return self.xp.ndarray(pairs.shape[:-1], f"c{2 * pairs.itemsize}", words.data)

    def join(self, real: Any, imaginary: Any) -> Any:
        with real.device:
            return super().join(real, imaginary)


class _TorchParts(_NumpyParts):
    def as_pairs(self, z: Any) -> Any:
        return self.xp.view_as_real(z.resolve_conj().resolve_neg())

    def from_pairs(self, pairs: Any) -> Any:
        pairs = pairs.resolve_neg()
        *steps, last = pairs.stride()
        if last != 1 or any(step % 2 for step in (*steps, pairs.storage_offset())):
            pairs = pairs.clone(memory_format=self.xp.contiguous_format)
        return self.xp.view_as_complex(pairs)

    def split(self, z: Any) -> tuple[Any, Any]:
        real, imaginary = self.as_pairs(z).unbind(-1)
        return real, imaginary

    def join(self, real: Any, imaginary: Any) -> Any:
        return self.from_pairs(self.xp.stack(self.xp.broadcast_tensors(real, imaginary), -1))


class _JaxParts(_NumpyParts):
    """Under jit, arrays that are not traced stay so, as they do in a primitive."""

    def __init__(self, module: str) -> None:
        super().__init__(module)
        self._jax: Any = importlib.import_module("jax")

    def _scope(self, *arrays: Any) -> Any:
        is_traced = any(isinstance(x, self._jax.core.Tracer) for x in arrays)
        return contextlib.nullcontext() if is_traced else self._jax.ensure_compile_time_eval()

    def as_pairs(self, z: Any) -> Any:
        with self._scope(z):
            return self.xp.stack(self.split(z), -1)

    def from_pairs(self, pairs: Any) -> Any:
        with self._scope(pairs):
            return self.join(*self.xp.unstack(pairs, axis=-1))

    def split(self, z: Any) -> tuple[Any, Any]:
        with self._scope(z):
            return z.real, z.imag

    def join(self, real: Any, imaginary: Any) -> Any:
        with self._scope(real, imaginary):
            return self._jax.lax.complex(*self.xp.broadcast_arrays(real, imaginary))


class _OwnParts(_NumpyParts):
    """These arrays have no kernels that only copy, so a copy goes through the host."""

    def as_pairs(self, z: Any) -> Any:
        shape, strides, dtype = z.layout
        return z.viewed(((*shape, 2), (*strides, dtype.part.size), dtype.part))

    def from_pairs(self, pairs: Any) -> Any:
        shape, strides, dtype = pairs.layout
        if strides[-1] == dtype.size:
            return pairs.viewed((shape[:-1], strides[:-1], complex_for(dtype)))
        return own_arrays.upload(from_pairs(own_arrays.OWN.to_numpy(pairs)), pairs.backend)

    def split(self, z: Any) -> tuple[Any, Any]:
        shape, strides, dtype = z.layout
        layout = shape, strides, dtype.part
        return z.viewed(layout), z.viewed(layout, dtype.part.size)

    def join(self, real: Any, imaginary: Any) -> Any:
        joined = join(*map(own_arrays.OWN.to_numpy, (real, imaginary)))
        return own_arrays.upload(joined, real.backend)


_KINDS = {
    "numpy": (_NumpyParts, "numpy"),
    "cupy": (_CupyParts, "cupy"),
    "jax": (_JaxParts, "jax.numpy"),
    "torch": (_TorchParts, "torch"),
    "samebits": (_OwnParts, "numpy"),
}
_known: dict[type, _NumpyParts] = {}


def _parts_of(array: Any) -> _NumpyParts:
    if type(array) not in _known:
        kind, module = _KINDS[_library_of(array).name]
        _known[type(array)] = kind(module)
    return _known[type(array)]


def is_complex(x: Any) -> bool:
    """Whether an array, a sparse matrix, a number or a list of numbers is complex."""
    dtype = getattr(x, "dtype", None)
    if dtype is None and isinstance(x, list | tuple):
        check_depth(x)
        return any(map(is_complex, x))
    if dtype is None:
        return isinstance(x, complex)
    return getattr(dtype, "kind", None) == "c" or getattr(dtype, "is_complex", False) is True


def as_pairs(z: Any) -> Any:
    """A view of a complex array, where the library has views."""
    return _parts_of(z).as_pairs(z)


def from_pairs(pairs: Any) -> Any:
    """Pairs of float32 or float64 as complex numbers; a view if they are contiguous."""
    return _parts_of(pairs).from_pairs(pairs)


def split(z: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a complex array; views, where the library has views."""
    return _parts_of(z).split(z)


def join(real: Any, imaginary: Any) -> Any:
    """Two arrays of one library, both float32 or both float64, as one. They broadcast."""
    dtype = resolve(real.dtype)
    if dtype not in (FLOAT32, FLOAT64) or resolve(imaginary.dtype) is not dtype:
        raise TypeError(
            f"A complex number has two float32 or two float64 parts, not {real.dtype} and "
            f"{imaginary.dtype}. Convert them first."
        )
    return _parts_of(real).join(real, imaginary)
