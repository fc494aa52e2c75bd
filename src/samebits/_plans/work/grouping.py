"""One integer step over an index array: the Python side of _kernels/jobs/grouping.h."""

import dataclasses

from samebits._core.dtypes import DType
from samebits._core.layout import Shape, pack_words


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

    @property
    def zeroed_output(self) -> int:
        return self.shape[0] * self.dtype.size if self.counts_in_output else 0

    @property
    def workspace(self) -> int:
        return self.cursors * self.index_type.size

    def pack(self, tile: int = 0) -> bytes:
        first = (self.count, self.in_type.code, self.in_stride)
        return pack_words(*first, self.index_type.code, self.extent, self.wraps, tile)
