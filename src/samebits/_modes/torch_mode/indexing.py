"""Scatters. Values for one place are added exactly; if they overwrite it, the last one stays."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._modes.torch_mode.pointwise import wide
from samebits._modes.torch_mode.tables import STOCK, Stock, replaces

aten = torch.ops.aten


def numbered(shape: Any, like: Any) -> Any:
    return torch.arange(math.prod(shape), device=like.device).view(shape)


def added_at(x: Tensor, places: Any, values: Any) -> Any:
    """`places` count x's elements in C order."""
    return sb.index_add(
        x.reshape(-1), places.reshape(-1), values.expand(places.shape).reshape(-1)
    ).view(x.shape)


def _last_writers(places: Any, count: int) -> Any:
    """For each of `places`, the position of the last one that equals it."""
    places = places.reshape(-1).long()
    return places.new_zeros(count).scatter_reduce_(
        0, places, numbered(places.shape, places), "amax"
    )[places]


def _check_not_negative(name: str, index: Tensor) -> None:
    if index.numel() and index.min() < 0:
        raise IndexError(f"{name} got the index {int(index.min())}, which is out of range.")


def _corner(values: Any, index: Tensor) -> Any:
    if not isinstance(values, torch.Tensor) or values.ndim == 0:
        return values
    return values[tuple(slice(n) for n in index.shape)]


@replaces("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, values: Any, alpha: float = 1) -> Any:
    fits = values.ndim == x.ndim and all(
        n == (index.numel() if k == dim % x.ndim else x.shape[k])
        for k, n in enumerate(values.shape)
    )
    if values.dtype is not x.dtype or not fits:
        return STOCK
    _check_not_negative("index_add", index)
    values = values if alpha == 1 else (wide(values) * alpha).to(x.dtype)
    return sb.index_add(
        torch.atleast_1d(x), index.reshape(-1), torch.atleast_1d(values), axis=dim
    ).view(x.shape)


@replaces("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, values: Any) -> Any:
    if not index.numel() or values.dtype is not x.dtype:
        return STOCK
    others = [k for k in range(x.ndim) if k != dim % x.ndim]
    if x.ndim == index.ndim > 0 and all(
        index.stride(k) == 0 and index.shape[k] == x.shape[k] for k in others
    ):
        return index_add(
            x,
            dim,
            index[tuple(0 if k in others else slice(None) for k in range(x.ndim))],
            _corner(values, index),
        )
    return added_at(
        x, numbered(x.shape, x).gather(dim, index), _corner(values, index).reshape(index.shape)
    )


@replaces("scatter", integers_too=True)
def scatter(x: Tensor, dim: int, index: Tensor, values: Any, reduce: str | None = None) -> Any:
    is_number = not isinstance(values, torch.Tensor)
    if reduce is not None:
        if reduce != "add" or not x.is_floating_point():
            return NotImplemented
        return scatter_add(x, dim, index, x.new_full(index.shape, values) if is_number else values)
    if is_number or index.numel() <= 1:
        return STOCK
    last = _last_writers(numbered(x.shape, x).gather(dim, index), x.numel())
    return Stock((x, dim, index, _corner(values, index).reshape(-1)[last].view(index.shape)))


@replaces("scatter_reduce")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, values: Any, reduce: str, include_self: bool = True
) -> Any:
    if not index.numel() or values.dtype is not x.dtype:
        return STOCK
    if reduce in ("amax", "amin"):
        return x.scatter_reduce(dim, index, values, reduce, include_self=include_self) + 0.0
    if reduce not in ("sum", "mean"):
        return NotImplemented
    start = x if include_self else x.scatter(dim, index, 0)
    if reduce == "sum":
        return scatter_add(start, dim, index, values)
    counts = torch.full_like(x, include_self, dtype=torch.int64).scatter_add_(
        dim, index, torch.ones_like(index, dtype=torch.int64)
    )
    sums = scatter_add(wide(start), dim, index, wide(values))
    return sb.divide(sums, counts.clamp_min(1).to(sums.dtype)).to(x.dtype)


@replaces("index_copy", integers_too=True)
def index_copy(x: Tensor, dim: int, index: Tensor, values: Any) -> Any:
    if index.numel() <= 1:
        return STOCK
    return Stock(
        (
            x,
            dim,
            index,
            values.index_select(dim, _last_writers(index, x.shape[dim] if x.ndim else 1)),
        )
    )


@replaces("index_put", "_index_put_impl", "_unsafe_index_put", integers_too=True)
def index_put(
    x: Tensor, indices: Any, values: Any, accumulate: bool = False, unsafe: bool = False
) -> Any:
    only_masks = all(index is None or index.dtype in (torch.bool, torch.uint8) for index in indices)
    adds_floats = accumulate and x.is_floating_point()
    if values.dtype is not x.dtype or not (
        adds_floats or (not accumulate and not only_masks and values.numel() > 1)
    ):
        return STOCK
    places = aten.index.Tensor(numbered(x.shape, x), indices)
    values = (
        values.to(x.device)
        .reshape(values.shape[max(values.ndim - places.ndim, 0) :])
        .expand(places.shape)
    )
    if accumulate:
        return added_at(x, places, values)
    return Stock(
        (x, indices, values.reshape(-1)[_last_writers(places, x.numel())].view(places.shape))
    )


@replaces("put", integers_too=True)
def put(x: Tensor, index: Tensor, values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        return (
            added_at(x, index.reshape(-1), values.reshape(-1)) if x.is_floating_point() else STOCK
        )
    return Stock(
        (x, index, values.reshape(-1)[_last_writers(numbered(x.shape, x).take(index), x.numel())])
    )


@replaces("embedding_dense_backward")
def embedding_gradient(
    g: Tensor, index: Tensor, rows: int, padding: int, by_frequency: bool
) -> Any:
    index = index.reshape(-1)
    sums = sb.index_add(g.new_zeros(rows, g.shape[-1]), index, g.reshape(len(index), g.shape[-1]))
    if by_frequency:
        counts = torch.bincount(index, minlength=rows).clamp_min(1)[:, None]
        sums = sb.divide(wide(sums), counts.to(wide(sums).dtype)).to(g.dtype)
    if padding >= 0:
        sums[padding] = 0
    return sums


@replaces("bincount")
def weighted_counts(index: Tensor, weights: Any = None, minlength: int = 0) -> Any:
    bins = torch.bincount(index, minlength=minlength)
    weights = weights if weights.dtype is torch.float32 else weights.double()
    return sb.index_add(weights.new_zeros(len(bins)), index, weights)


def gathered_gradient(g: Tensor, shape: Any, gather: Any) -> Any:
    """The gradient of an operator that only copies elements of its input, or zeros."""
    places = gather((numbered(shape, g) + 1).double()).long()
    return added_at(g.new_zeros(math.prod(shape) + 1), places, g)[1:].view(shape).clone()


@replaces("unfold_backward")
def unfold_gradient(g: Tensor, shape: Any, dim: int, size: int, step: int) -> Any:
    return gathered_gradient(g, shape, lambda x: x.unfold(dim, size, step))
