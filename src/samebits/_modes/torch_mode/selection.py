"""Entries of the stable sorting order, in which the zeros tie, and all NaNs tie above infinity.

On the CPU they are found without a sort. Stock selection finds the right values, and leaves open
only which of several equal ones it takes. That is settled here, by their indices. A GPU sorts:
its radix sort takes linear time, and the host need not wait to see which rows have ties.
"""

import math
from typing import Any

import torch
from torch import Tensor

FEWEST_SELECTED = 4096  # elements; fewer are sorted in less time than the extra calls take
SHORTEST_SELECTED = 16  # along the axis
SHORTEST_SEARCH = 1024
_UNSELECTABLE = torch.bool, torch.uint16, torch.uint32, torch.uint64


def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    order = _order(x, dim, descending)
    return x.gather(dim, order), order


def _order(x: Tensor, dim: int, descending: bool) -> Tensor:
    # A radix sort may tell the zeros apart, or put a negative NaN first.
    keys = (x + 0.0).nan_to_num_(math.nan, math.inf, -math.inf) if x.is_floating_point() else x
    return keys.sort(dim=dim, descending=descending, stable=True).indices


def _selects(x: Tensor, dim: int) -> bool:
    return (
        x.is_cpu
        and x.numel() >= FEWEST_SELECTED
        and x.shape[dim] >= SHORTEST_SELECTED
        and x.dtype not in _UNSELECTABLE
    )


def _as_rows(x: Tensor, dim: int) -> Tensor:
    return x.movedim(dim, -1).reshape(-1, x.shape[dim])


def _from_rows(rows: Tensor, x: Tensor, dim: int) -> Tensor:
    return rows.reshape(*x.movedim(dim, -1).shape[:-1], -1).movedim(-1, dim)


def leading(x: Tensor, dim: int, count: int, descending: bool) -> Tensor:
    """The first `count` entries."""
    if not (count and _selects(x, dim) and 3 * count <= x.shape[dim]):
        order = _order(x, dim, descending)
        return order.narrow(dim, 0, count) if x.ndim else order
    # A few spare candidates hold all ties with the last entry, unless the worst is one of them.
    spare = 1 + min(x.shape[dim] // 4096, count)
    candidates = x.topk(count + spare, dim, descending, sorted=False).indices
    candidates = _as_rows(candidates, dim).sort().values
    values = _as_rows(x.gather(dim, _from_rows(candidates, x, dim)), dim)
    values, order = sort(values, 1, descending)
    index, last = candidates.gather(1, order[:, :count]), values[:, count - 1 : count]
    if len(open_rows := _ties(values[:, -1:], last).nonzero()[:, 0]):
        # Whatever beats the last entry is in place. The first of its ties follow.
        last = last[open_rows]
        is_tie = _ties(values[open_rows, :count], last)
        ranks = (is_tie.cumsum(1) - 1).clamp_min(0)
        ties = _places_of_ties(_as_rows(x, dim), open_rows, last, ranks)
        index[open_rows] = torch.where(is_tie, ties, index[open_rows])
    return _from_rows(index, x, dim)


def at_rank(x: Tensor, dim: int, rank: int) -> Tensor:
    """One entry of the rising order."""
    if not _selects(x, dim):
        order = _order(x, dim, False)
        return order.narrow(dim, rank, 1) if x.ndim else order
    rows = _as_rows(x, dim)
    return _from_rows(_settled(rows, rows.kthvalue(rank + 1, 1, True), rank), x, dim)


def at_middle_of_numbers(x: Tensor, dim: int) -> Tensor:
    """The entry of the lower median of all but the NaNs."""
    middle = ((x == x).sum(dim, True) - 1).clamp_min(0) // 2
    if not _selects(x, dim):
        return _order(x, dim, False).gather(dim, middle)
    rows = _as_rows(x, dim)
    return _from_rows(_settled(rows, rows.nanmedian(1, True), _as_rows(middle, dim)), x, dim)


def _settled(rows: Tensor, found: Any, rank: Any) -> Tensor:
    """PyTorch has found the value of this rank in each row, and the index of some tie with it."""
    values, index = found
    if len(open_rows := (_ties(rows, values).sum(1) > 1).nonzero()[:, 0]):
        is_below = rows < values
        if values.isnan().any():
            is_below |= values.isnan() & (rows == rows)
        ranks = (rank - is_below.sum(1, True))[open_rows]
        index[open_rows] = _places_of_ties(rows, open_rows, values[open_rows], ranks)
    return index


def _ties(rows: Tensor, values: Tensor) -> Tensor:
    """With one value for each row."""
    nans = values.isnan()
    return (rows == values) | (nans & rows.isnan()) if nans.any() else rows == values


def _places_of_ties(rows: Tensor, chosen: Tensor, values: Tensor, ranks: Tensor) -> Tensor:
    """In each chosen row, the places of the ties with its value that have these rising ranks.

    It searches ever longer beginnings, so a row of many ties is neither read nor listed whole.
    """
    found, pending = torch.empty_like(ranks), torch.arange(len(chosen), device="cpu")
    width = max(2 * int(ranks[:, -1].max()), SHORTEST_SEARCH)
    while len(pending):
        width = width if 2 * width < rows.shape[1] else rows.shape[1]
        heads = rows[:, :width]
        heads = heads if len(pending) == len(rows) else heads[chosen[pending]]
        places = _ties(heads, values[pending]).reshape(-1).nonzero()[:, 0]
        edges = torch.searchsorted(places, torch.arange(len(pending) + 1, device="cpu") * width)
        wanted = edges[:-1, None] + ranks[pending]
        is_done = (wanted[:, -1] < edges[1:]) | (width == rows.shape[1])
        found[pending[is_done]] = places[wanted[is_done]] % width
        pending, width = pending[~is_done], 4 * width
    return found
