"""Sorting and selection. Of equal values, the one with the lower index comes first."""

import functools
from typing import Any

import torch
from torch import Tensor

from samebits._modes.torch_mode.pointwise import with_numbers_beside
from samebits._modes.torch_mode.selection import at_middle_of_numbers, at_rank, leading, sort
from samebits._modes.torch_mode.tables import STOCK, replaces

replaces("sort", integers_too=True)(sort)


def _length(x: Tensor, dim: int) -> int:
    return x.shape[dim] if x.ndim else 1


def _check_rank(x: Tensor, dim: int, k: int, least: int) -> None:
    if not least <= k <= _length(x, dim):
        raise RuntimeError(f"k is out of range for axis {dim} of shape {tuple(x.shape)}.")


@replaces("topk", integers_too=True)
def top(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    _check_rank(x, dim, k, 0)
    return _picked(x, dim, leading(x, dim, k, largest).contiguous(), True)


@replaces("kthvalue", integers_too=True)
def kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    _check_rank(x, dim, k, 1)
    return _picked(x, dim, at_rank(x, dim, k - 1).contiguous(), keepdim)


@replaces("median", integers_too=True)
def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return median(x.reshape(-1), 0)[0] if x.numel() else x.median()
    index = kth(x, (_length(x, dim) + 1) // 2, dim, True)[1]
    nans = x.isnan()
    index = torch.where(nans.any(dim, True), nans.byte().argmax(dim, True), index)
    return _picked(x, dim, index, keepdim)


@replaces("nanmedian", integers_too=True)
def median_of_numbers(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return median_of_numbers(x.reshape(-1), 0)[0] if x.numel() else x.nanmedian()
    if not x.ndim or not x.numel():
        return STOCK
    return _picked(x, dim, at_middle_of_numbers(x, dim), keepdim)


@replaces("mode", integers_too=True)
def commonest(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """Of values that are equally common, the least. No NaN equals another."""
    if not x.ndim or not x.numel():
        return STOCK
    values, order = sort(x.movedim(dim, -1))
    places = torch.arange(x.shape[dim], device=x.device)
    starts = torch.where(values != values.roll(1, -1), places, 0).cummax(-1).values
    first = starts.gather(-1, (places - starts).argmax(-1, True))
    return _picked(x, dim, order.gather(-1, first).movedim(-1, dim), keepdim)


def _picked(x: Tensor, dim: int, index: Tensor, keepdim: bool) -> Any:
    return tuple(z if keepdim else z.squeeze(dim) for z in (x.gather(dim, index), index))


def _searching(name: str, x: Any, y: Any, **options: Any) -> Any:
    """Portable. But `isin` finds the distinct values on the way, which is not."""
    if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
        return STOCK
    return getattr(torch, name)(*with_numbers_beside(x, y), **options)


for _name in ("bucketize", "isin", "searchsorted"):
    replaces(_name, integers_too=True)(functools.partial(_searching, _name))


def _extreme(name: str, x: Tensor, *args: Any, **options: Any) -> Any:
    """Adding zero leaves one zero of the two that the stock operator may give."""
    found = getattr(torch, name)(x, *args, **options)
    if isinstance(found, torch.Tensor):
        return found + 0.0
    return tuple(z + 0.0 if z.is_floating_point() else z for z in found)


for _name in ("amax", "amin", "aminmax", "max", "min"):
    replaces(_name)(functools.partial(_extreme, _name))
