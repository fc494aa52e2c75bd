"""NumPy arrays, and whatever NumPy can read: lists, scalars and other containers on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._arrays.base import AllocatingLibrary, HostArray, Library, View
from samebits._core.array import Array
from samebits._core.dtypes import ANY_BY_NUMPY, DType, unsupported
from samebits._core.layout import Shape
from samebits._native import address_of
from samebits._plans import CPU, Job, default_float_mode

MAX_AXES = 64  # NumPy's


def check_depth(nest: object) -> None:
    """NumPy goes by the first items, and on a list that holds itself twice it fills the memory."""
    for _ in range(MAX_AXES + 1):
        if not isinstance(nest, list | tuple) or not nest:
            return
        nest = nest[0]
    raise ValueError(
        f"An array has up to {MAX_AXES} axes, and this list is nested deeper or holds itself. "
        "Flatten it first."
    )


class NumpyLibrary(AllocatingLibrary):
    name = "numpy"
    precedence = 0
    read = Library.read  # it needs neither workspace nor stream, and solvers call it often

    def describe(self, array: Any) -> View:
        if type(array) is not np.ndarray or array.dtype not in ANY_BY_NUMPY:
            array = self.to_numpy(array)
        layout = (array.shape, array.strides, ANY_BY_NUMPY[array.dtype])
        return View(array, address_of(array), layout, self, CPU)

    def to_numpy(self, array: Any) -> HostArray:
        if isinstance(array, np.ndarray) and hasattr(array, "mask"):
            raise TypeError(
                "samebits does not read masked arrays, since it would count the masked elements. "
                "Pass x.compressed() or x.filled(value)."
            )
        if hasattr(array, "tocoo"):
            raise TypeError(
                "This operation takes dense arrays, and got a sparse matrix. Pass its .data or "
                ".toarray(); sparse matrices go to matmul and the solvers."
            )
        check_depth(array)
        with default_float_mode():  # a list of mixed types is converted here
            plain = np.asarray(array)
        if not plain.dtype.isnative:
            plain = plain.astype(plain.dtype.newbyteorder("="))
        if plain.dtype not in ANY_BY_NUMPY:
            if plain.dtype != object:
                raise unsupported(plain.dtype)
            kinds = {type(item) for item in plain.flat}
            if kinds and kinds <= {int, float, bool}:
                raise TypeError(
                    "These numbers are Python objects to NumPy, as any integer past 64 bits is. "
                    "Convert them to a float or integer array first."
                )
            raise unsupported(" or ".join(sorted(kind.__name__ for kind in kinds)) + " objects")
        return plain

    def upload(self, array: HostArray, like: View) -> Any:
        return array

    def owns(self, view: View, array: Array) -> bool:
        return isinstance(array, np.ndarray) and array.flags.writeable and array.dtype.isnative

    def empty(self, shape: Shape, dtype: DType, like: View) -> tuple[Any, int]:
        return (array := np.empty(shape, dtype.numpy)), address_of(array)

    def stream(self, like: View) -> int:
        return 0

    def compute(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        out = np.empty(job.shape, job.dtype.numpy)
        job.run((address_of(out),), [view.address for view in inputs])
        return out if job.shape else out[()]


NUMPY = NumpyLibrary()
