"""Which of a scatter's values meet in one place, at a cost that follows the index alone."""

from typing import Any

import torch
from torch import Tensor

from samebits._arrays.overlap import may_overlap_itself
from samebits._core.dtypes import UINT8

PLACES_PER_WRITE = 8  # up to here, a table of all places is quicker than a sort of the writes
SMALL_TABLE = 4096
SPARSENESS = 4  # from here, picking the written places out is quicker than working on all
SMALL_TENSOR = 4096
MOST_LISTED = 256  # indices, which Python then compares in less time than a sort is called


def cannot_collide(index: Tensor, extent: int) -> bool:
    """True only if no place is written twice, and no bad index can leave the work half done."""
    if index.ndim != 1 or len(index) > (MOST_LISTED if index.is_cpu else 1):
        return False
    return len(index) == 1 or len(index) == len(
        {k % extent for k in index.tolist() if -extent <= k < extent}
    )


def last_writers(index: Tensor, dim: int, extent: int) -> Any:
    """For each index in [0, extent), the position along `dim` of the last one that equals it."""
    shape = index.shape
    if 0 in index.stride():  # lines that are repeated need the work only once
        dim %= index.ndim
        index = index[
            tuple(slice(None if s or k == dim else 1) for k, s in enumerate(index.stride()))
        ]
    lines = index.movedim(dim, -1).long()
    *batch, count = lines.shape
    if count <= 1:
        return lines.new_zeros(()).expand(shape)
    if extent <= PLACES_PER_WRITE * count or extent * lines.numel() <= SMALL_TABLE * count:
        positions = torch.arange(count, device=index.device).expand(lines.shape)
        table = lines.new_zeros(*batch, extent).scatter_reduce_(-1, lines, positions, "amax")
        last = table.gather(-1, lines)
    else:
        ordered, order = lines.contiguous().sort(stable=True)
        ends = torch.searchsorted(ordered, ordered, right=True).sub_(1)
        last = torch.empty_like(order).scatter_(-1, order, order.gather(-1, ends))
    return last.movedim(-1, dim).expand(shape)


def writes_few(x: Tensor, elements: int) -> bool:
    """Whether to compute only the places that are written.

    Each place is then read once for each value that it gets, and `last_writers` sends all those
    values to one of the copies. That copy has the terms that the place would have, and so its bits.
    It goes back by each of the indices, so that their order cannot matter.
    """
    return (
        0 < SPARSENESS * elements <= x.numel()
        and x.numel() > SMALL_TENSOR
        and not may_overlap_itself((x.shape, x.stride(), UINT8))
    )
