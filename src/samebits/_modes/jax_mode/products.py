"""Contractions and convolutions, through exact matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from samebits._arrays.parts import is_complex
from samebits._formulas.convolution import by_products
from samebits._formulas.window_jobs import Role, in_place
from samebits._formulas.windows import Window
from samebits._modes.jax_mode.rules import Array, NoReplacement, Rule, is_float
from samebits._primitives import plain


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """x with each group of axes merged into one."""
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(sizes)


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in group for group in taken)]


def _product(a: Array, b: Array, out: Any) -> Array:
    if is_float(out) or is_complex(out):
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
    x, kernel = x.transpose(x_axes), kernel.transpose(kernel_axes)
    if batch_group_count > 1:  # as groups of features
        x = x.reshape(batch_group_count, -1, *x.shape[1:]).swapaxes(0, 1)
        x = x.reshape(len(x), -1, *x.shape[3:])

    def product(a: Array, b: Array, add: Array | None) -> Array:
        return _product(a, b, out) if add is None else plain.matmul(a, b, add=add, dtype=out.dtype)

    window = Window(kernel.shape[2:], tuple(window_strides), tuple(padding), tuple(rhs_dilation))
    groups = feature_group_count * batch_group_count  # one of them is 1
    result = in_place(Role.KERNEL, (x, kernel), window, groups, out.dtype, lhs_dilation)
    if result is None:
        result = by_products(x, kernel, None, window, groups, product, lhs_dilation)
    return result.transpose(np.argsort(out_axes).tolist())


RULES: dict[str, Rule] = {"dot_general": _dot_general, "conv_general_dilated": _convolution}
