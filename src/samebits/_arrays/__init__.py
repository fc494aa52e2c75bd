"""One small adapter for each array library. A framework is imported only by its own arrays."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits._arrays import own_arrays
from samebits._arrays.base import HostArray, Library, View
from samebits._arrays.numpy_arrays import NUMPY
from samebits._core.array import Array
from samebits._core.dtypes import unsupported
from samebits._core.layout import Shape
from samebits._frameworks.transformations import is_staged_by_jax
from samebits._plans import CPU
from samebits._plans.cuda import backend_of
from samebits._plans.cuda.driver import device_count, why_unusable

__all__ = [
    "HostArray",
    "View",
    "available_devices",
    "describe",
    "describe_any",
    "destination",
    "gather",
    "gather_any",
    "is_array",
    "is_recording",
    "like",
    "place",
    "reshape",
    "to_numpy",
    "to_numpy_any",
    "token",
    "unusable_devices",
]

_libraries: dict[type, Library] = {np.ndarray: NUMPY, own_arrays.DeviceArray: own_arrays.OWN}
_HOMELESS = (list, tuple, range, int, float, complex, np.generic)


def _is_instance(array: Any, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def _library_of(array: Any) -> Library:
    library = _libraries.get(type(array))
    if library is not None:
        return library
    if _is_instance(array, "torch", "Tensor"):
        from samebits._arrays.torch_arrays import TORCH

        library = TORCH
    elif _is_instance(array, "cupy", "ndarray"):
        from samebits._arrays.cupy_arrays import CUPY

        library = CUPY
    elif _is_instance(array, "jax", "Array"):
        from samebits._arrays.jax_arrays import JAX

        library = JAX
    else:
        library = NUMPY
    _libraries[type(array)] = library
    return library


def describe(array: Any) -> View:
    """A real array. Only code that asks for complex ones gets them, so none reads just one part."""
    kind = type(array)
    view = array if kind is View else (_libraries.get(kind) or _library_of(array)).describe(array)
    if view.layout[2].is_complex:
        raise unsupported(view.dtype)
    return view


def describe_any(array: Any) -> View:
    """A real or complex array. An imaginary part lies right after its real part."""
    kind = type(array)
    return array if kind is View else (_libraries.get(kind) or _library_of(array)).describe(array)


def destination(name: str, array: Array, like: View) -> View:
    view = _library_of(array).destination(name, array, like)
    if view.layout[2].is_complex:
        raise unsupported(view.dtype)
    return view


def gather_any(name: str, arrays: Sequence[Any]) -> tuple[View, list[View]]:
    """Like `gather`, but the operands may be complex."""
    return gather(name, arrays, describe_any)


def gather(
    name: str, arrays: Sequence[Any], describe: Callable[[Any], View] = describe
) -> tuple[View, list[View]]:
    """Views of operands that one job can read, and the one whose library gets the result.

    An operand may already be a view. Lists and scalars have no device, so they follow the arrays.
    """
    views = list(map(describe, arrays))
    lead = views[0]
    for view in views:
        if view.library is not lead.library or view.backend is not lead.backend:
            break
    else:
        return lead, views

    lead = max(views, key=lambda view: (view.backend is not CPU, view.library.precedence))
    for position, (array, view) in enumerate(zip(arrays, views, strict=True)):
        if view.library is lead.library and view.backend is lead.backend:
            continue
        if view.backend is not lead.backend and not isinstance(array, _HOMELESS):
            raise TypeError(
                f"{name}() needs its arrays on one device, but one is on {lead.device} and another "
                f"on {view.device}. Move one of them first, for example with y.to(x.device), "
                "cupy.asarray(y) or jax.device_put(y, x.device)."
            )
        if view.backend is not CPU:
            raise TypeError(
                f"{name}() got GPU arrays from both {lead.library.name} and {view.library.name}, "
                "which run on different streams. Convert one of them with from_dlpack first."
            )
        views[position] = lead.library.adopt(view, lead)
    return lead, views


def is_array(candidate: Any) -> bool:
    return isinstance(candidate, np.ndarray | np.generic) or _library_of(candidate) is not NUMPY


def to_numpy(array: Any) -> HostArray:
    """Real values on the host; a view where the array is there already."""
    host = _library_of(array).to_numpy(array)
    if host.dtype.kind == "c":
        raise unsupported(host.dtype)
    return host


def to_numpy_any(array: Any) -> HostArray:
    """Like `to_numpy`, but the values may be complex."""
    return _library_of(array).to_numpy(array)


def like(template: Any, array: HostArray) -> Any:
    """`array` in the template's library, on its device."""
    view = describe_any(template)
    return view.library.upload(NUMPY.to_numpy(array), view)


def token(array: Any) -> Any:
    """A tiny array that stands for this one's library and device."""
    return _library_of(array).token(array)


def is_recording(like: View) -> bool:
    """Whether the calling code runs once and is then replayed, under jit or in a CUDA graph."""
    # Our own arrays serve the trial of a new GPU module, which may fall inside the caller's jit.
    if "jax" in sys.modules and like.library is not own_arrays.OWN and is_staged_by_jax():
        return True
    return like.backend is not CPU and like.library.is_recording(like)


def reshape(array: Any, shape: Shape) -> Any:
    view = describe_any(array)
    return view.library.reshape(view.array, shape)


def available_devices() -> list[str]:
    return ["cpu", *(f"cuda:{k}" for k in range(device_count()) if not why_unusable(k))]


def unusable_devices() -> list[str]:
    """A sentence for each GPU that `available_devices` leaves out."""
    return [reason for k in range(device_count()) if (reason := why_unusable(k))]


def place(array: HostArray, device: str) -> Any:
    """`array` on the named device, without any framework."""
    if device == "cpu":
        return array
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise ValueError(f"The device must be cpu, cuda or cuda:N, not {device!r}.")
    return own_arrays.upload(array, backend_of(int(match[1] or 0)))
