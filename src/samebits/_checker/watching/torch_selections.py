"""What PyTorch's commonest operators that round nothing must give, by way of other kernels.

A law takes the operator's results and then its arguments, and yields pairs that must be equal.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from samebits._checker import array_ops as ops
from samebits._checker.trees import is_dense, leaves, type_name
from samebits._core.dtypes import BY_NAME
from samebits._frameworks.torch.watching import unwatched_without_tangents

Pairs = Iterator[tuple[Any, Any]]


def miss_in(name: str, results: list[Any], args: Any, kwargs: Any) -> tuple[Any, Any] | None:
    """What it gave and what it must give, if those differ."""
    tensors = [x for x in leaves((results, args, kwargs)) if torch.is_tensor(x)]
    plain = all(is_dense(x) and type_name(x) in BY_NAME and not x.is_meta for x in tensors)
    if not plain or not any(x.is_floating_point() for x in tensors):
        return None
    if len({x.device for x in tensors}) > 1 or not all(x.numel() and x.ndim for x in tensors):
        return None
    if any(x.is_neg() for x in tensors):  # while PyTorch resolves a lazy sign, kernels ignore it
        return None
    with unwatched_without_tangents(), torch.no_grad():
        try:
            for found, right in LAWS[name](results, *args, **kwargs):
                if found.dtype == right.dtype and not ops.same(found, right.expand(found.shape)):
                    return found, right.expand(found.shape)
        except (RuntimeError, TypeError, IndexError):  # a form that the law does not know
            return None
    return None


def _giving(right: Callable[..., Any]) -> Callable[..., Pairs]:
    def law(results: list[Any], *args: Any, **options: Any) -> Pairs:
        if (expected := right(*args, **options)) is not None:
            yield results[0], expected

    return law


def _larger(x: Any, y: Any) -> Any:
    return torch.where((x > y) | (x != x), x, y)


def _smaller(x: Any, y: Any) -> Any:
    return torch.where((x < y) | (x != x), x, y)


def _clamped(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else _larger(x, min)
    return x if max is None else _smaller(x, max)


def _along(x: Any, dim: int, index: Any) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), index.long())]


def _gathered(x: Any, dim: int, index: Any, **_: Any) -> Any:
    places = [
        torch.arange(n, device=x.device).view(-1, *[1] * (index.ndim - k - 1))
        for k, n in enumerate(index.shape)
    ]
    places[dim] = index
    return x[tuple(places)]


def _indexed(x: Any, indices: Any) -> Any:
    *skipped, index = indices
    if any(k is not None for k in skipped) or index.dtype in (torch.bool, torch.uint8):
        return None
    dim = len(skipped)
    rows = x.index_select(dim, index.reshape(-1).remainder(x.shape[dim]))
    return rows.reshape(*x.shape[:dim], *index.shape, *x.shape[dim + 1 :])


def _joined(results: list[Any], parts: Any, dim: int = 0) -> Pairs:
    yield from zip(results[0].split([x.shape[dim] for x in parts], dim), parts, strict=True)


def _chosen(results: list[Any], condition: Any, x: Any, y: Any) -> Pairs:
    for source, others in ((x, ~condition.bool()), (y, condition.bool())):
        yield results[0].masked_fill(others, 0), source.masked_fill(others, 0)


def _ranked(results: list[Any], x: Any, dim: int, descending: bool, is_sorted: bool) -> Pairs:
    """Any of several equal values may be taken."""
    values, places = results
    yield values, _gathered(x, dim, places)
    if x.is_floating_point() and not x.isnan().any():
        sign, count = -1 if descending else 1, values.shape[dim]
        if is_sorted:
            yield values, (values * sign).cummax(dim).values * sign
        last = (values * sign).amax(dim, keepdim=True)
        left = x.scatter(dim, places, sign * math.inf) * sign
        yield last * sign, _smaller(last, left.amin(dim, keepdim=True)) * sign
        taken = torch.zeros_like(x, dtype=torch.bool).scatter(dim, places, True).sum(dim)
        yield taken, taken.new_full((), count)


def _extreme_place(largest: bool) -> Callable[..., Pairs]:
    def law(results: list[Any], x: Any, dim: int | None = None, keepdim: bool = False) -> Pairs:
        x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
        extreme = (torch.amax if largest else torch.amin)(x, dim, keepdim=True)
        yield _gathered(x, dim, results[0].reshape(extreme.shape)), extreme

    return law


def _pooled(
    results: list[Any],
    x: Any,
    window: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> Pairs:
    window, stride, padding, dilation = (
        (list(pair) * 2)[:2] for pair in (window, stride or window, padding, dilation)
    )
    values, places = results
    sides = padding[1], padding[1] + stride[1], padding[0], padding[0] + stride[0]
    padded = torch.nn.functional.pad(x, sides, value=-math.inf)
    most = torch.full_like(values, -math.inf)
    for i, j in itertools.product(*map(range, window)):
        taps = padded[..., i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        most = _larger(most, taps[..., : values.shape[-2], : values.shape[-1]])
    yield values, most
    if most.isfinite().all():
        yield values, x.flatten(-2).gather(-1, places.flatten(-2)).view(values.shape)


LAWS: dict[str, Callable[..., Pairs]] = {
    "relu": _giving(lambda x: _larger(x, 0)),
    "threshold_backward": _giving(lambda g, x, edge: None if edge else torch.where(x <= 0, 0, g)),
    "abs": _giving(lambda x: torch.where(x < 0, x * -1, x)),
    "neg": _giving(lambda x: x * -1),
    "maximum": _giving(_larger),
    "minimum": _giving(_smaller),
    "clamp": _giving(_clamped),
    "clamp_min": _giving(_clamped),
    "clamp_max": _giving(lambda x, max: _smaller(x, max)),
    "hardtanh": _giving(lambda x, min=-1, max=1: _clamped(x, min, max)),
    "clone": _giving(lambda x, **_: x),
    "copy": _giving(lambda _, x, *__: x),
    "masked_fill": _giving(lambda x, mask, value: torch.where(mask, value, x)),
    "where": _chosen,
    "cat": _joined,
    "index_select": _giving(_along),
    "embedding": _giving(lambda weight, index, *_: _along(weight, 0, index)),
    "gather": _giving(_gathered),
    "index": _giving(_indexed),
    "sort": lambda results, x, *args, **options: _ranked(results, x, *_sorting(*args, **options)),
    "topk": lambda results, x, k, dim=-1, largest=True, sorted=True: _ranked(
        results, x, dim, largest, sorted
    ),
    "argmax": _extreme_place(largest=True),
    "argmin": _extreme_place(largest=False),
    "max_pool2d_with_indices": _pooled,
}


def _sorting(dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[int, bool, bool]:
    return dim, descending, True
