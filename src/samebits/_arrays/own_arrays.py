"""A minimal GPU array, so that the command line and the selftest need no framework."""

import math
from typing import Any

import numpy as np

from samebits._arrays.base import AllocatingLibrary, HostArray, View
from samebits._arrays.numpy_arrays import NUMPY
from samebits._core.dtypes import DType
from samebits._core.layout import Layout, Shape, contiguous_strides
from samebits._native import address_of
from samebits._plans.cuda import CudaBackend
from samebits._plans.cuda.memory import Block


def _span(layout: Layout) -> tuple[int, int]:
    """Where the array's bytes start, relative to its first element, and how many they are."""
    shape, strides, dtype = layout
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + dtype.size


class DeviceArray:
    def __init__(self, backend: CudaBackend, layout: Layout, block: Block | None = None) -> None:
        start, size = _span(layout)
        self.backend, self.layout = backend, layout
        self.block = block or Block(backend.modules.memory, size)
        self.address = self.block.address - start

    @property
    def shape(self) -> Shape:
        return self.layout[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout[2].numpy

    def viewed(self, layout: Layout, offset: int = 0) -> "DeviceArray":
        """The same memory, from this many bytes after the first element."""
        view = DeviceArray(self.backend, layout, self.block)
        view.address = self.address + offset
        return view

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.backend.name!r})"


def upload(array: Any, backend: CudaBackend) -> DeviceArray:
    """A copy on the GPU with the same strides."""
    view = NUMPY.describe(array)
    if any(stride % view.dtype.size for stride in view.layout[1]):
        view = NUMPY.describe(view.array.copy())
    copy = DeviceArray(backend, view.layout)
    start, size = _span(view.layout)
    backend.modules.memory.copy(copy.address + start, view.address + start, size)
    return copy


class OwnLibrary(AllocatingLibrary):
    name = "samebits"

    def describe(self, array: DeviceArray) -> View:
        return View(array, array.address, array.layout, self, array.backend)

    def to_numpy(self, array: DeviceArray) -> HostArray:
        start, size = _span(array.layout)
        host = np.empty(size, np.uint8)
        array.backend.modules.memory.copy(address_of(host), array.address + start, size)
        return np.ndarray(array.shape, array.dtype, host, -start, array.layout[1] if size else None)

    def upload(self, array: HostArray, like: View) -> DeviceArray:
        return upload(array, like.array.backend)

    def empty(self, shape: Shape, dtype: DType, like: View) -> tuple[Any, int]:
        array = DeviceArray(
            like.array.backend, (shape, contiguous_strides(shape, dtype.size), dtype)
        )
        return array, array.address

    def scratch(self, size: int, like: View) -> tuple[Any, int]:
        block = Block(like.array.backend.modules.memory, size)
        return block, block.address

    def stream(self, like: View) -> int:
        return int(like.array.backend.modules.memory.stream)

    def reshape(self, array: DeviceArray, shape: Shape) -> DeviceArray:
        own_shape, strides, dtype = array.layout
        if strides != contiguous_strides(own_shape, dtype.size):
            return upload(self.to_numpy(array).reshape(shape), array.backend)
        if -1 in shape:
            rest = math.prod(own_shape) // -math.prod(shape)
            shape = tuple(rest if extent == -1 else extent for extent in shape)
        layout = (shape, contiguous_strides(shape, dtype.size), dtype)
        return array.viewed(layout)

    def head(self, array: DeviceArray, count: int) -> DeviceArray:
        return array.viewed(((count,), *array.layout[1:]))


OWN = OwnLibrary()
