"""Nearest and linear upsampling, an axis at a time. Stock picks pixels by layout and device."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._modes.torch_mode.indexing import gathered_gradient
from samebits._modes.torch_mode.pointwise import wide
from samebits._modes.torch_mode.tables import replaces


def _axes(shape: Any, size: Any, scales: Any) -> list[tuple[int, int, int, float]]:
    """For each: its number, its extents before and after, and the step between samples."""
    axes = zip(shape[2:], size, (*scales, None, None, None), strict=False)
    return [(k, n, m, 1 / scale if scale else n / m) for k, (n, m, scale) in enumerate(axes, 2)]


def _taken(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """Along the last axis, the CPU's index_select is several times slower than its gather."""
    if x.is_cpu and axis == x.ndim - 1:
        return x.gather(axis, index.expand(*x.shape[:-1], -1))
    return x.index_select(axis, index)


def _nearest(centre: float, x: Tensor, size: Any, *scales: float | None) -> Any:
    """In float32, as on CUDA."""
    for axis, n, m, step in _axes(x.shape, size, scales):
        places = (
            (np.arange(m, dtype=np.float32) + centre) * np.float32(step) if m != n else np.arange(m)
        )
        index = torch.from_numpy(places.astype(np.int64).clip(max=n - 1))
        x = _taken(x, axis, index.to(x.device))
    return x


def _nearest_gradient(
    centre: float, g: Tensor, size: Any, shape: Any, *scales: float | None
) -> Any:
    return gathered_gradient(g, shape, lambda x: _nearest(centre, x, size, *scales), batch=2)


def _neighbours(
    x: Tensor, axis: int, n: int, m: int, step: float, corners: bool
) -> tuple[Any, Any]:
    """The pixels below every sample and then those above, with their weights."""
    k = np.arange(m)
    places = (
        k * ((n - 1) / max(m - 1, 1))
        if corners or m == n
        else ((k + 0.5) * step - 0.5).clip(0, n - 1)
    )
    below = places.astype(np.int64)
    index = np.concatenate([below, (below + 1).clip(max=n - 1)])
    weights = np.concatenate([1 - (places - below), places - below])
    return torch.from_numpy(index).to(x.device), torch.from_numpy(weights).to(x).view(
        -1, *[1] * (x.ndim - axis - 1)
    )


def _linear(x: Tensor, size: Any, corners: bool, *scales: float | None) -> Any:
    out = wide(x)
    for axis, n, m, step in _axes(x.shape, size, scales):
        index, weights = _neighbours(out, axis, n, m, step, corners)
        sides = zip(index.chunk(2), weights.chunk(2), strict=True)
        below, above = (_taken(out, axis, places).mul_(shares) for places, shares in sides)
        out = below.add_(above)
    return out.to(x.dtype)


def _linear_gradient(g: Tensor, size: Any, shape: Any, corners: bool, *scales: float | None) -> Any:
    # With the planes innermost, every sum is of whole rows.
    out = wide(g).flatten(0, 1).movedim(0, -1).contiguous()
    for axis, n, m, step in _axes(shape, size, scales):
        axis -= 2
        index, weights = _neighbours(out, axis, n, m, step, corners)
        terms = (out.unsqueeze(axis) * weights.unflatten(0, (2, m))).flatten(axis, axis + 1)
        bins = out.new_zeros(*out.shape[:axis], n, *out.shape[axis + 1 :])
        out = sb.index_add(bins, index, terms, axis=axis)
    return out.movedim(-1, 0).unflatten(0, g.shape[:2]).to(g.dtype)


for _rank, _kind in enumerate(("linear", "bilinear", "trilinear"), 1):
    replaces(f"upsample_{_kind}{_rank}d")(_linear)
    replaces(f"upsample_{_kind}{_rank}d_backward")(_linear_gradient)
    for _name, _centre in (
        (f"upsample_nearest{_rank}d", 0),
        (f"_upsample_nearest_exact{_rank}d", 0.5),
    ):
        replaces(_name, integers_too=True)(functools.partial(_nearest, _centre))
        replaces(f"{_name}_backward")(functools.partial(_nearest_gradient, _centre))
