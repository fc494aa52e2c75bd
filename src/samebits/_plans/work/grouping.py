"""One integer step over an index array: the Python side of _kernels/jobs/grouping.h."""

import dataclasses

from samebits._core.dtypes import DType
from samebits._core.layout import Shape
from samebits._core.schema import Struct


@dataclasses.dataclass(frozen=True)
class Grouping:
    kernel: str
    shape: Shape
    dtype: DType
    count: int  # steps, one an entry
    in_type: DType  # of the first input; other inputs are contiguous, of index_type
    in_stride: int
    index_type: DType
    extent: int = 0  # keys lie below it
    wraps: bool = False  # negative keys count from the end
    validates: bool = False
    counts_in_output: bool = False  # the output starts as zeros
    cursors: int = 0  # zeroed indices in the workspace
    further: tuple[tuple[Shape, DType], ...] = ()  # the outputs after the first

    @property
    def zeroed_output(self) -> int:
        return self.shape[0] * self.dtype.size if self.counts_in_output else 0

    @property
    def workspace(self) -> int:
        return self.cursors * self.index_type.size

    def pack(self, share: int = 0) -> bytes:
        fields = {"count": self.count, "extent": self.extent, "wraps": self.wraps, "share": share}
        return Struct("jobs/grouping.h", "Grouping", fields).pack(
            in_type=self.in_type.code, in_stride=self.in_stride, index_type=self.index_type.code
        )
