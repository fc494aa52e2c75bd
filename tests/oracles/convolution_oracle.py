"""Convolutions and their gradients, from explicit zeros and windows and one exact product."""

import numpy as np
import oracle


def _spread(x, gaps):
    shape = [(n - 1) * gap + 1 for n, gap in zip(x.shape[2:], gaps, strict=True)]
    spread = np.zeros((*x.shape[:2], *shape), x.dtype)
    spread[(..., *(slice(None, None, gap) for gap in gaps))] = x
    return spread


def _padded(x, pads):
    """Negative widths cut."""
    x = np.pad(x, [(0, 0), (0, 0), *((max(a, 0), max(b, 0)) for a, b in pads)])
    return x[(..., *(slice(max(-a, 0), min(b, 0) or None) for a, b in pads))]


def _windows(x, size, stride, pads, dilation):
    """(batch, channels, places..., offsets...)."""
    spans = [(n - 1) * gap + 1 for n, gap in zip(size, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(_padded(x, pads), spans, range(2, x.ndim))
    return windows[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def _rows(windows, groups):
    """(groups, batch and places, channels and offsets)."""
    rank = windows.ndim // 2 - 1
    moved = np.moveaxis(windows, 1, rank + 1)
    return moved.reshape(np.prod(moved.shape[: rank + 1]), groups, -1).swapaxes(0, 1)


def convolve(x, weight, bias, stride, pads, dilation, groups):
    windows = _windows(x, weight.shape[2:], stride, pads, dilation)
    kernels = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    add = None if bias is None else bias.reshape(groups, 1, -1)
    out = oracle.matmul(_rows(windows, groups), kernels, add=add).swapaxes(0, 1)
    return np.moveaxis(out.reshape(len(x), *windows.shape[2 : x.ndim], -1), -1, 1)


def transposed(g, weight, bias, stride, pads, dilation, groups, extents):
    spread = _spread(g, stride)
    axes = zip(weight.shape[2:], dilation, pads, extents, spread.shape[2:], strict=True)
    back = [((k - 1) * gap - pad, n + pad - m) for k, gap, (pad, _), n, m in axes]
    flipped = np.flip(weight, range(2, weight.ndim)).reshape(groups, -1, *weight.shape[1:])
    flipped = flipped.swapaxes(1, 2).reshape(-1, len(weight) // groups, *weight.shape[2:])
    return convolve(spread, flipped, bias, [1] * len(stride), back, dilation, groups)


def weight_gradient(g, x, size, stride, pads, dilation, groups):
    rows = _rows(_windows(x, size, stride, pads, dilation), groups)
    out = oracle.matmul(g.swapaxes(0, 1).reshape(groups, g.shape[1] // groups, -1), rows)
    return out.reshape(g.shape[1], -1, *size)


def max_pool_gradient(g, indices, extents):
    planes = g.shape[: -len(extents)]
    starts = np.arange(np.prod(planes)).reshape(*planes, *[1] * len(extents)) * np.prod(extents)
    zeros = np.zeros((*planes, *extents), g.dtype)
    return oracle.index_add(zeros.ravel(), (starts + indices).ravel(), g.ravel()).reshape(
        zeros.shape
    )
