"""Pooling, and the sliding windows that it shares with convolution."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.ordering import rank_key
from samebits._modes.jax_mode.reductions import fold
from samebits._modes.jax_mode.rules import Array, Rule, positions
from samebits._modes.jax_mode.scatters import add_at
from samebits._primitives import plain

MOST_SLICES = 8  # more than these compile slowly, and one gather does the same


def windows(
    x: Array,
    fill: Any,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
    **_: Any,
) -> Array:
    """Each window's elements, in C order along a new first axis. Padding and holes hold `fill`."""
    ones = (1,) * x.ndim
    pads = zip(padding, base_dilation or ones, strict=True)
    x = lax.pad(x, jnp.asarray(fill, x.dtype), [(*ends, spread - 1) for ends, spread in pads])[None]
    steps = zip(window_dimensions, window_strides, window_dilation or ones, strict=True)
    for axis, (size, stride, spread) in reversed(list(enumerate(steps, start=1))):
        count = max((x.shape[axis] - (size - 1) * spread - 1) // stride + 1, 0)
        shape = (size * len(x), *x.shape[1:axis], count, *x.shape[axis + 1 :])
        if 0 in shape:
            x = jnp.zeros(shape, x.dtype)
        elif size <= MOST_SLICES:
            span, starts = (count - 1) * stride + 1, range(0, size * spread, spread)
            x = jnp.concatenate([lax.slice_in_dim(x, i, i + span, stride, axis) for i in starts])
        else:
            index = positions((size, 1)) * spread + positions((count,)) * stride
            x = jnp.moveaxis(jnp.take(x, index, axis, mode="clip"), axis, 0).reshape(shape)
    return x


def _window_sum(x: Array, **geometry: Any) -> Array:
    return plain.sum(windows(x, 0, **geometry), 0)


def _reduce_window(*operands: Array, jaxpr: Any, consts: Any, **geometry: Any) -> Any:
    arrays, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    terms = [windows(x, start, **geometry) for x, start in zip(arrays, starts, strict=True)]
    return fold(jaxpr, consts, terms, starts)


def _chosen(x: Array, *, select_prim: Any, **geometry: Any) -> Array:
    """Where in x each window has its first extreme; x.size for a window that is all padding."""
    keys = rank_key(x) if select_prim is lax.ge_p else -rank_key(x, nan_first=True)
    best = jnp.argmax(windows(keys, bits.format_of(x.dtype).sign, **geometry), 0, keepdims=True)
    places = windows(positions(x.shape), x.size, **geometry)
    return jnp.take_along_axis(places, best, 0, mode="clip")[0]


def _select_and_scatter_add(source: Array, x: Array, **params: Any) -> Array:
    bins = jnp.zeros(x.size, x.dtype)
    return add_at(bins, _chosen(x, **params).ravel(), source.ravel()).reshape(x.shape)


def _select_and_gather_add(tangents: Array, x: Array, **params: Any) -> Array:
    return jnp.take(tangents.ravel(), _chosen(x, **params), mode="fill", fill_value=0)


RULES: dict[str, Rule] = {
    "reduce_window": _reduce_window,
    "reduce_window_sum": _window_sum,
    "select_and_scatter_add": _select_and_scatter_add,
    "select_and_gather_add": _select_and_gather_add,
}
