"""Contractions and convolutions, each as one exact matrix product."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from samebits._modes.jax_mode.rules import Array, NoReplacement, Rule, is_float
from samebits._modes.jax_mode.windows import windows
from samebits._primitives import plain


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """x with each group of axes merged into one."""
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(sizes)


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in group for group in taken)]


def _product(a: Array, b: Array, out: Any) -> Array:
    if is_float(out):
        return plain.matmul(a, b, dtype=out.dtype)
    if is_float(a) or is_float(b):
        raise NoReplacement("of floats with an integer result")
    return jnp.matmul(a.astype(out.dtype), b.astype(out.dtype))  # it wraps on every device


def _dot_general(a: Array, b: Array, *, dimension_numbers: Any, out: Any, **_: Any) -> Array:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a = grouped(a, a_batch, other_axes(a.ndim, a_batch, a_summed), a_summed)
    b = grouped(b, b_batch, b_summed, other_axes(b.ndim, b_batch, b_summed))
    return _product(a, b, out).reshape(out.shape)


def _convolution(
    x: Array,
    kernel: Array,
    *,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    out: Any,
    **_: Any,
) -> Array:
    x_axes, kernel_axes, out_axes = dimension_numbers
    if 0 in (x.size, kernel.size, out.size):
        return jnp.zeros(out.shape, out.dtype)
    batch, features, *places = (out.shape[axis] for axis in out_axes)
    _features, channels, *window = (kernel.shape[axis] for axis in kernel_axes)
    groups = feature_group_count * batch_group_count  # one of them is 1
    patches = windows(
        x.transpose(x_axes[1], x_axes[0], *x_axes[2:]),
        0,
        window_dimensions=(1, 1, *window),
        window_strides=(1, 1, *window_strides),
        padding=((0, 0), (0, 0), *padding),
        base_dilation=(1, 1, *lhs_dilation),
        window_dilation=(1, 1, *rhs_dilation),
    )
    patches = patches.reshape(len(patches), feature_group_count, channels, batch_group_count, -1)
    weights = kernel.transpose(kernel_axes).reshape(groups, features // groups, channels, -1)
    result = _product(
        grouped(weights, [0], [1], [3, 2]), grouped(patches, [1, 3], [0, 2], [4]), out
    )
    result = result.reshape(features, batch, *places).swapaxes(0, 1)
    return result.transpose(np.argsort(out_axes).tolist())


RULES: dict[str, Rule] = {"dot_general": _dot_general, "conv_general_dilated": _convolution}
