"""One operation over broadcast operands: the Python side of _kernels/jobs/elementwise.h."""

import dataclasses
from typing import Any

from samebits._core.dtypes import DType
from samebits._core.layout import Axis, Shape, pack_axes, pack_words, size_of


@dataclasses.dataclass(frozen=True)
class Elementwise:
    shape: Shape
    dtype: DType
    operation: Any
    operand_types: tuple[DType, ...]
    immediate: tuple[bool, ...]  # the operand's bits stand in place of its address
    axes: tuple[Axis, ...]

    @property
    def count(self) -> int:
        return size_of(self.axes)

    def pack(self, tile: int = 0) -> bytes:
        # Operands that the operation lacks are immediate zeros.
        types = (*self.operand_types, self.dtype, self.dtype)[:3]
        immediates = sum(flag << k for k, flag in enumerate((*self.immediate, True, True)))
        words = pack_words(self.operation, self.dtype.code, *(t.code for t in types), immediates)
        return words + pack_words(self.count, tile, len(self.axes)) + pack_axes(self.axes)
