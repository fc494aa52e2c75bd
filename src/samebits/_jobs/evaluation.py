"""An elementary function over broadcast operands: the Python side of _kernels/jobs/evaluation.h."""

import dataclasses
import enum

from samebits._dtypes import DType
from samebits._jobs.layout import Axis, Shape, pack_axes, pack_words, size_of


class Function(enum.IntEnum):
    EXP = 0
    EXPM1 = 1
    LOG = 2
    LOG1P = 3
    LOG2 = 4
    SIN = 5
    COS = 6
    TANH = 7
    SIGMOID = 8
    ERF = 9
    ERFC = 10
    RSQRT = 11
    POW = 12


@dataclasses.dataclass(frozen=True)
class Evaluation:
    shape: Shape
    dtype: DType  # an integer type only for a power of integers
    function: Function
    operand_types: tuple[DType, ...]
    immediate: tuple[bool, ...]  # the operand's bits stand in place of its address
    axes: tuple[Axis, ...]

    @property
    def count(self) -> int:
        return size_of(self.axes)

    def pack(self, forced: bool, tile: int = 0) -> bytes:
        # Operands that the function lacks are immediate zeros.
        types = (*self.operand_types, self.dtype, self.dtype)[:3]
        immediates = sum(flag << k for k, flag in enumerate((*self.immediate, True, True)))
        words = pack_words(self.function, self.dtype.code, *(t.code for t in types), immediates)
        sizes = pack_words(self.count, tile, len(self.axes))
        return words + sizes + pack_axes(self.axes) + pack_words(forced)
