"""A float32 formula over broadcast operands: the Python side of _kernels/cuda/formula.cu."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import Layout, Shape, broadcast_strides
from samebits._core.schema import Struct, constants

MAX_OPERANDS, MAX_RANK = constants("cuda/formula.cu", "kMaxOperands", "kMaxRank")
MAX_ELEMENTS = 2**30  # the kernel numbers its threads and columns in 32 bits


class Line(NamedTuple):
    extent: int
    strides: Shape  # in bytes, of each operand


def lines_of(shape: Shape, layouts: Sequence[Layout]) -> tuple[Line, ...]:
    """The result's axes, fastest first, joined wherever every operand steps through evenly."""
    lines: list[Line] = []
    steps = zip(*(broadcast_strides(layout, shape) for layout in layouts), strict=True)
    for line in reversed([Line(*pair) for pair in zip(shape, steps, strict=True) if pair[0] != 1]):
        if lines and line.strides == tuple(lines[-1].extent * step for step in lines[-1].strides):
            lines[-1] = lines[-1]._replace(extent=lines[-1].extent * line.extent)
        else:
            lines.append(line)
    return tuple(lines) or (Line(1, (0,) * len(layouts)),)


@dataclasses.dataclass(frozen=True)
class Fusion:
    shape: Shape
    dtype: DType
    expression: str  # C++, in the operands x[0], x[1], ... and the operations of `f`
    operand_types: tuple[DType, ...]
    immediate: tuple[bool, ...]  # the operand's bits stand in place of its address
    lines: tuple[Line, ...]

    @property
    def fits(self) -> bool:
        return (
            len(self.operand_types) <= MAX_OPERANDS
            and len(self.lines) <= MAX_RANK
            and 0 < math.prod(self.shape) <= MAX_ELEMENTS
        )

    def pack(self, **launch: int) -> bytes:
        return Struct("cuda/formula.cu", "Fusion", launch).pack(
            type=self.dtype.code,
            operand_type=[dtype.code for dtype in self.operand_types],
            immediates=sum(flag << k for k, flag in enumerate(self.immediate)),
            rank=len(self.lines),
            lines=[line._asdict() for line in self.lines],
        )
