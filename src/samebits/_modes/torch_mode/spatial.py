"""Convolution, pooling, padding and upsampling."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._formulas.convolution import Window, convolve, transposed, weight_gradient
from samebits._modes.torch_mode.indexing import added_at, gathered_gradient, numbered
from samebits._modes.torch_mode.pointwise import wide
from samebits._modes.torch_mode.tables import STOCK, replaces

aten = torch.ops.aten


def _each(values: Any, rank: int) -> tuple[int, ...]:
    return tuple(values) * rank if len(values) == 1 else tuple(values)


def _window(size: Any, stride: Any, padding: Any, dilation: Any, rank: int) -> Window:
    pads = tuple((n, n) for n in _each(padding, rank))
    return Window(_each(size, rank), _each(stride, rank), pads, _each(dilation, rank))


@replaces("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    is_transposed: bool,
    extra: Any,
    groups: int,
) -> Any:
    window = _window(weight.shape[2:], stride, padding, dilation, weight.ndim - 2)
    channels = weight.shape[0] if is_transposed else weight.shape[1] * groups
    if x.dtype is not weight.dtype or x.ndim != weight.ndim or x.shape[1] != channels:
        return STOCK
    if not is_transposed:
        fits = min(window.places(x.shape[2:])) > 0
        if not fits:
            return STOCK
        return convolve(x, weight, bias, window, groups, x.dtype)
    axes = zip(
        x.shape[2:],
        window.stride,
        window.padding,
        window.spans,
        _each(extra, x.ndim - 2),
        strict=True,
    )
    extents = [(n - 1) * step - sum(pads) + span + more for n, step, pads, span, more in axes]
    return transposed(x, weight, bias, window, groups, extents, x.dtype)


@replaces("_convolution")
def traced_convolution(*args: Any) -> Any:
    """As TorchScript records it, with flags for cuDNN at the end."""
    return convolution(*args[:9])


@replaces("convolution_backward")
def convolution_gradients(
    g: Tensor,
    x: Tensor,
    weight: Tensor,
    _: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    is_transposed: bool,
    __: Any,
    groups: int,
    wanted: Any,
) -> Any:
    window = _window(weight.shape[2:], stride, padding, dilation, weight.ndim - 2)
    if is_transposed:
        # Extra output padding may leave room for more places than the input has.
        axes = zip(
            x.shape[2:], g.shape[2:], window.stride, window.padding, window.spans, strict=True
        )
        window = window._replace(
            padding=tuple(
                (pad, (n - 1) * step + span - pad - own) for n, own, step, (pad, _), span in axes
            )
        )
    formulas: tuple[Callable[[], Any], ...] = (
        lambda: (
            convolve(g, weight, None, window, groups)
            if is_transposed
            else transposed(g, weight, None, window, groups, x.shape[2:])
        ),
        lambda: weight_gradient(
            *((x, g) if is_transposed else (g, x)), window, groups, weight.dtype
        ),
        lambda: sb.sum(g, (0, *range(2, g.ndim))),
    )
    return tuple(
        formula() if want else None for formula, want in zip(formulas, wanted, strict=True)
    )


def _max_pool(name: str, x: Tensor, *args: Any) -> Any:
    """With channels last, CUDA gives the index 0 for a window that holds only -inf."""
    return STOCK if x.is_contiguous() else getattr(aten, name)(x.contiguous(), *args)


for _name in ("max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d"):
    replaces(_name, integers_too=True)(functools.partial(_max_pool, _name))


def _max_pool_gradient(rank: int, g: Tensor, x: Tensor, *others: Any) -> Any:
    starts = numbered((*x.shape[:-rank], *[1] * rank), x) * math.prod(x.shape[-rank:])
    return added_at(x.new_zeros(x.shape), starts + others[-1], g)


replaces("max_pool2d_with_indices_backward", "adaptive_max_pool2d_backward")(
    functools.partial(_max_pool_gradient, 2)
)
replaces("max_pool3d_with_indices_backward")(functools.partial(_max_pool_gradient, 3))


# An average pool is a table of (terms, places...): each term's number in a plane from 1, or 0.


def _sliding(
    x: Tensor,
    rank: int,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[Any, Any]:
    window, extents = _window(size, stride or size, padding, (1,), rank), x.shape[-rank:]
    overhang = []
    for n, k, step, (pad, _) in zip(
        extents, window.size, window.stride, window.padding, strict=True
    ):
        room = n + 2 * pad - k
        overhang.append((0, -room % step if ceil_mode and room + -room % step < n + pad else 0))
    plane = torch.constant_pad_nd(
        numbered(extents, x) + 1, [n for pads in reversed(window.padding) for n in pads]
    )
    window = window._replace(padding=tuple(overhang))
    table = window.unfolded(plane, 0)
    counted = window.unfolded(torch.ones_like(plane), 0) if counts_padding else table > 0
    return table, counted.sum(0) if divisor is None else divisor


def _adaptive(x: Tensor, rank: int, places: Any) -> tuple[Any, Any]:
    table = numbered(x.shape[-rank:], x) + 1
    for axis, (n, count) in enumerate(zip(x.shape[-rank:], places, strict=True)):
        k = torch.arange(count, device=x.device)
        first, end = k * n // count, -(-(k + 1) * n // count)
        index = first + torch.arange(-(-n // count) + 1, device=x.device)[:, None]
        table = table.movedim(2 * axis, -1)[..., index.clamp_max(n - 1)] * (index < end)
        table = table.movedim((-2, -1), (2 * axis, 2 * axis + 1))
    table = table.permute(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)).flatten(0, rank - 1)
    return table, (table > 0).sum(0)


def _over(x: Tensor, counts: Any) -> Any:
    return sb.divide(x, counts.to(x.dtype) if isinstance(counts, torch.Tensor) else counts)


def _average(tabulate: Any, rank: int, x: Tensor, *args: Any) -> Any:
    table, counts = tabulate(x, rank, *args)
    planes = torch.constant_pad_nd(wide(x).flatten(-rank), (1, 0))
    return _over(sb.sum(planes[..., table], -rank - 1), counts).to(x.dtype)


def _average_gradient(tabulate: Any, rank: int, g: Tensor, x: Tensor, *args: Any) -> Any:
    table, counts = tabulate(x, rank, *(args or [g.shape[-rank:]]))
    shares = _over(wide(g), counts).unsqueeze(-rank - 1).expand(*g.shape[:-rank], *table.shape)
    planes = shares.new_zeros(*x.shape[:-rank], math.prod(x.shape[-rank:]) + 1)
    sums = sb.index_add(planes, table.view(-1), shares.flatten(-rank - 1), axis=-1)
    return sums[..., 1:].to(x.dtype).contiguous().view(x.shape)


def _padding_gradient(name: str, g: Tensor, x: Tensor, padding: Any) -> Any:
    return gathered_gradient(g, x.shape, lambda z: getattr(aten, name)(z, padding))


for _rank in (2, 3):
    for _name, _tabulate in (
        (f"avg_pool{_rank}d", _sliding),
        (f"_adaptive_avg_pool{_rank}d", _adaptive),
    ):
        replaces(_name)(functools.partial(_average, _tabulate, _rank))
        replaces(f"{_name}_backward")(functools.partial(_average_gradient, _tabulate, _rank))

for _rank in (1, 2, 3):
    for _name in (f"reflection_pad{_rank}d", f"replication_pad{_rank}d"):
        replaces(f"{_name}_backward")(functools.partial(_padding_gradient, _name))


@replaces("col2im")
def fold(columns: Any, extents: Any, *window: Any) -> Any:
    shape = (*columns.shape[:-2], columns.shape[-2] // math.prod(window[0]), *extents)
    return gathered_gradient(columns, shape, lambda z: aten.im2col(z, *window))
