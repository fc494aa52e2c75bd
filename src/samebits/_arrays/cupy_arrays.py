"""CuPy arrays."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from samebits._arrays.base import AllocatingLibrary, HostArray, View
from samebits._core.dtypes import ANY_BY_NUMPY, DType, unsupported
from samebits._core.layout import Shape
from samebits._plans.cuda import backend_of
from samebits._plans.cuda.driver import rocm_refusal


def _on_device(like: View, function: Callable[..., Any], *arguments: Any) -> Any:
    if like.array.data.device_id == cupy.cuda.runtime.getDevice():
        return function(*arguments)
    with like.array.device:
        return function(*arguments)


def _as_integers(array: Any) -> Any:
    """For copying: CuPy compiles its own float32 kernels to flush subnormals."""
    return array if array.itemsize == 16 else array.view(f"u{array.itemsize}")


class CupyLibrary(AllocatingLibrary):
    name = "cupy"

    def describe(self, array: Any) -> View:
        if cupy.cuda.runtime.is_hip:
            raise rocm_refusal("CuPy", "x.get()")
        dtype = ANY_BY_NUMPY.get(array.dtype)
        if dtype is None:
            raise unsupported(array.dtype)
        memory, strides = array.data, array.strides
        misalignment = memory.ptr
        for stride in strides:
            misalignment |= stride
        if misalignment % dtype.size:
            raise ValueError(
                f"This {dtype} array is not aligned to its elements, which the GPU cannot read. "
                "Copy its bytes into a new array first."
            )
        layout = (array.shape, strides, dtype)
        return View(array, memory.ptr, layout, self, backend_of(memory.device_id))

    def to_numpy(self, array: Any) -> HostArray:
        if array.dtype not in ANY_BY_NUMPY:
            raise unsupported(array.dtype)
        host: HostArray = _as_integers(array).get().view(array.dtype)
        return host

    def reshape(self, array: Any, shape: Shape) -> Any:
        return _as_integers(array).reshape(shape).view(array.dtype)

    def upload(self, array: HostArray, like: View) -> Any:
        return _on_device(like, cupy.asarray, np.array(array, order="C"))

    def empty(self, shape: Shape, dtype: DType, like: View) -> tuple[Any, int]:
        array = _on_device(like, cupy.ndarray, shape, dtype.numpy)
        return array, array.data.ptr

    def scratch(self, size: int, like: View) -> tuple[Any, int]:
        memory = _on_device(like, cupy.cuda.alloc, size)
        return memory, memory.ptr

    def stream(self, like: View) -> int:
        return int(cupy.cuda.get_current_stream(like.array.data.device_id).ptr)


CUPY = CupyLibrary()
