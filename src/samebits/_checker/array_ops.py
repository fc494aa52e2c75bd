"""The arrays that judging works on: PyTorch's where they are, and everything else in NumPy."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits import _arrays
from samebits._arrays.parts import as_pairs, from_pairs, is_complex
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, resolve, resolve_any
from samebits._primitives import plain

CPU_CHUNK, GPU_CHUNK = 1 << 18, 1 << 24


def is_tensor(x: Any) -> bool:
    return hasattr(x, "is_cuda")


def xp_of(x: Any) -> Any:
    return sys.modules["torch"] if is_tensor(x) else np


def on_gpu(x: Any) -> bool:
    return bool(getattr(x, "is_cuda", False))


def host(x: Any) -> Any:
    return np.asarray(_arrays.to_numpy_any(x))


def for_judging(x: Any) -> Any:
    return x.detach() if is_tensor(x) else host(x)


def in_parts(x: Any) -> Any:
    """A complex array as it is judged, with a last axis for its two parts. Any other stays."""
    return as_pairs(for_judging(x)) if is_complex(x) else x


def on_parts(change: Callable[[Any], Any], x: Any) -> Any:
    """For a change of each real number by itself."""
    return from_pairs(change(in_parts(x))) if is_complex(x) else change(x)


def beside(like: Any, x: Any) -> Any:
    """x in the library of `like`, and on its device."""
    if not is_tensor(like):
        return host(x)
    return x.detach().to(like.device) if is_tensor(x) else _arrays.like(like, host(x))


def in_place_of(x: Any, values: Any) -> Any:
    """These values in the library of x and on its device, and with a gradient if x needs one."""
    if not is_tensor(x):
        return _arrays.like(x, values)
    return _arrays.like(x.detach(), values).requires_grad_(x.requires_grad)


_resolved = functools.lru_cache(maxsize=64)(resolve)


def type_of(x: Array) -> DType:
    return _resolved(x.dtype)


def any_type_of(x: Array) -> DType:
    """It may be complex."""
    return resolve_any(x.dtype)


def size_of(x: Array) -> int:
    return math.prod(x.shape)


def cast(x: Any, dtype: DType) -> Any:
    """Rounded once."""
    if type_of(x) is dtype:
        return x
    if is_tensor(x):
        twice = type_of(x) is FLOAT64 and dtype.size == 2
        return plain.astype(x, dtype) if twice else x.to(getattr(xp_of(x), dtype.name))
    return np.asarray(x.astype(dtype.numpy) if dtype is FLOAT64 else plain.astype(x, dtype))


def wide(x: Array) -> Any:
    return cast(x, FLOAT64)


def flat(x: Any, shape: Any = None) -> Any:
    x = x if is_tensor(x) else np.asarray(x)
    if shape is not None and x.shape != shape:
        x = xp_of(x).broadcast_to(x, tuple(shape))
    return x.reshape(-1)


def finite_part(x: Array) -> Any:
    return xp_of(x).nan_to_num(x, nan=0.0, posinf=0.0, neginf=0.0)


def bits_of(x: Any) -> Any:
    return x.view(getattr(xp_of(x), f"int{8 * type_of(x).size}"))


def chunks(x: Array) -> Iterator[slice]:
    step = GPU_CHUNK if on_gpu(x) else CPU_CHUNK
    return (slice(first, first + step) for first in range(0, len(x), step))


def same(x: Any, y: Any) -> bool:
    """Equal as numbers, or both NaN."""
    if bool(x.equal(y) if is_tensor(x) else np.array_equal(x, y)):
        return True
    # Results that differ nearly always do so at the start.
    x, y = flat(x), flat(y)
    parts = (slice(4096), slice(None))
    return all(((x[k] == y[k]) | ((x[k] != x[k]) & (y[k] != y[k]))).all() for k in parts)


def ulps_between(x: Array, y: Array) -> Any:
    """Steps on the number line of two flat arrays' type: infinite from a NaN to a number."""
    xp, size = xp_of(x), type_of(x).size
    a, b = (bits_of(z) if size > 2 else cast(bits_of(z), resolve("int32")) for z in (x, y))
    largest = (1 << 8 * size - 1) - 1
    apart, a, b = (a ^ b) < 0, a & largest, b & largest
    kind = FLOAT64 if size == 8 else FLOAT32
    steps = xp.where(apart, _as_float(a, kind) + _as_float(b, kind), _as_float(abs(a - b), kind))
    of_x, of_y = x != x, y != y
    return xp.where(of_x | of_y, xp.where(of_x & of_y, 0 * steps, math.inf), steps)


def most_ulps(x: Array, y: Array) -> float:
    """The largest of `ulps_between`, in fewer passes."""
    x, y, xp, most = flat(x), flat(y), xp_of(x), 0.0
    for part in chunks(x):
        own, other = x[part], y[part]
        a, b = bits_of(own), bits_of(other)
        odd = xp.where(((a ^ b) < 0) | (own != own) | (other != other))[0]
        steps = abs(a - b)
        if len(odd):
            steps[odd] = 0
            most = max(most, float(ulps_between(own[odd], other[odd]).max()))
        most = max(most, float(steps.max()))
    return most


def _as_float(x: Any, dtype: DType) -> Any:
    return x.to(getattr(xp_of(x), dtype.name)) if is_tensor(x) else x.astype(dtype.numpy)


def unit_of(dtype: DType) -> float:
    """The largest relative error of one rounding."""
    return 2.0**-dtype.precision


def smallest_normal(dtype: DType) -> float:
    return 2.0 ** (dtype.low + dtype.precision - 1)


def largest_finite(dtype: DType) -> float:
    return math.ldexp(1 - unit_of(dtype), dtype.high)
