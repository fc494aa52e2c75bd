"""One operation over broadcast operands: the Python side of _kernels/jobs/elementwise.h."""

import dataclasses
from typing import Generic, TypeVar

from samebits._core.dtypes import DType
from samebits._core.layout import Axis, Shape, axis_fields, size_of
from samebits._core.schema import Struct
from samebits._plans.work.codes import Operation

T = TypeVar("T")
ELEMENTWISE = Struct("jobs/elementwise.h", "Elementwise")


@dataclasses.dataclass(frozen=True)
class Broadcast(Generic[T]):
    shape: Shape
    dtype: DType
    operation: T
    operand_types: tuple[DType, ...]
    immediate: tuple[bool, ...]  # the operand's bits stand in place of its address
    axes: tuple[Axis, ...]

    @property
    def count(self) -> int:
        return size_of(self.axes)

    def _pack(self, struct: Struct, **fields: int) -> bytes:
        # Operands that the operation lacks are immediate zeros.
        return struct(**fields).pack(
            type=self.dtype.code,
            operand_type=[t.code for t in (*self.operand_types, self.dtype, self.dtype)[:3]],
            immediates=sum(flag << k for k, flag in enumerate((*self.immediate, True, True))),
            count=self.count,
            rank=len(self.axes),
            axes=axis_fields(self.axes),
        )


class Elementwise(Broadcast[Operation]):
    def pack(self, struct: Struct = ELEMENTWISE) -> bytes:
        return self._pack(struct, operation=self.operation)


class Absolute(Elementwise):
    """The absolute values of one real array, in its own type. It is a conversion but for signs."""
