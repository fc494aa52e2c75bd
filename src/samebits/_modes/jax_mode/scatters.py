"""Scatters, whose duplicate indices a GPU visits in no fixed order.

A caller's promise of unique or sorted indices may be false, so no bit depends on it.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import (
    Array,
    NoReplacement,
    PortableHere,
    Rule,
    is_float,
    positions,
)
from samebits._primitives import plain


def add_at(bins: Array, index: Array, values: Array) -> Array:
    """`index_add` on the first axis, where the index len(bins) drops a value."""
    spare = jnp.zeros((1, *bins.shape[1:]), bins.dtype)
    return plain.index_add(jnp.concatenate([bins, spare]), index, values)[:-1]


def _read(x: Array, indices: Array, shape: Any, numbers: Any, mode: Any, fill: int) -> Array:
    """The matching gather: for each of the updates, of this shape, the element that it lands on."""
    update_axes = _update_axes(x.ndim, numbers)
    return lax.gather(
        x,
        indices,
        lax.GatherDimensionNumbers(
            tuple(update_axes.values()),
            numbers.inserted_window_dims,
            numbers.scatter_dims_to_operand_dims,
            numbers.operand_batching_dims,
            numbers.scatter_indices_batching_dims,
        ),
        [shape[update_axes[axis]] if axis in update_axes else 1 for axis in range(x.ndim)],
        mode=mode,
        fill_value=fill,
    )


def _update_axes(rank: int, numbers: Any) -> dict[int, int]:
    """For each of the operand's first axes that has a window, that window's axis in the updates."""
    unwindowed = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    windowed = [axis for axis in range(rank) if axis not in unwindowed]
    return dict(zip(windowed, numbers.update_window_dims, strict=False))


class _Scatter:
    """The operands and parameters of any scatter. An update that is out of range is dropped,
    unless the mode is to clip.
    """

    def __init__(self, x: Array, indices: Array, updates: Array, params: dict[str, Any]) -> None:
        self.x, self.indices, self.updates = x, indices, updates
        self.numbers = params["dimension_numbers"]
        self.mode = "clip" if params["mode"] == lax.GatherScatterMode.CLIP else "fill"
        batch = self.numbers.scatter_indices_batching_dims
        counts = [count for axis, count in enumerate(indices.shape[:-1]) if axis not in batch]
        self.may_collide = math.prod(counts) > 1
        self.is_empty = 0 in (x.size, updates.size)

    def combined(self, combine: Callable[[Array, Array], Array]) -> Array:
        """The result where nothing collides, at a cost that follows the updates and not x."""
        x, indices, numbers = self.x, self.indices, self.numbers
        new = combine(_read(x, indices, self.updates.shape, numbers, self.mode, 0), self.updates)
        return lax.scatter(x, indices, new, numbers, mode=self.mode)

    def as_rows(self) -> tuple[Array, Array, Array]:
        """The same scatter on matrices: x's rows, an index for `add_at`, and the updates' rows."""
        x, shape = self.x, self.updates.shape
        update_axes = _update_axes(x.ndim, self.numbers)
        # Trailing axes that every update covers whole need no index of their own.
        rank, extra = x.ndim, len(shape) - x.ndim
        while (
            update_axes.get(rank - 1) == rank - 1 + extra
            and shape[rank - 1 + extra] == x.shape[rank - 1]
            and rank - 1 not in self.numbers.scatter_dims_to_operand_dims
        ):
            rank -= 1
        rows, columns = math.prod(x.shape[:rank]), math.prod(x.shape[rank:])
        index = _read(positions(x.shape[:rank]), self.indices, shape, self.numbers, self.mode, rows)
        return x.reshape(rows, columns), index.ravel(), self.updates.reshape(index.size, columns)


def _sum_of_two(x: Array, y: Array) -> Array:
    total = x + y
    return jnp.where(total == 0, abs(total), total)  # as in `index_add`


def _scatter_add(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    scatter = _Scatter(x, indices, updates, params)
    if scatter.is_empty:
        return x
    if not scatter.may_collide:
        return scatter.combined(_sum_of_two)
    return add_at(*scatter.as_rows()).reshape(x.shape)


def _scatter_mul(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    scatter = _Scatter(x, indices, updates, params)
    if scatter.may_collide and not params["unique_indices"]:
        raise NoReplacement("without unique_indices=True")
    return x if scatter.is_empty else scatter.combined(lax.mul)


def _scatter(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    """The last update to each place wins."""
    if params["update_jaxpr"] is not None:  # at[].apply, which runs once for each duplicate
        if is_float(x):
            raise NoReplacement("with a function to apply")
        raise PortableHere
    if is_float(x):
        return bits.moved(lax.scatter_p, x, indices, updates, **params)
    scatter = _Scatter(x, indices, updates, params)
    if scatter.is_empty or not scatter.may_collide:
        raise PortableHere
    rows, index, values = scatter.as_rows()
    order = positions(index.shape)
    last = jnp.full(len(rows), -1, order.dtype).at[index].max(order, mode="drop")
    winners = jnp.take(values, last, 0, mode="clip")
    return jnp.where(last[:, None] >= 0, winners, rows).reshape(x.shape)


def _scatter_extreme(*, largest: bool) -> Rule:
    def rule(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
        keys, new_keys = (bits.extreme_key(z, largest=largest) for z in (x, updates))
        scatter = lax.scatter_max if largest else lax.scatter_min
        best = scatter(keys, indices, new_keys, params["dimension_numbers"], mode=params["mode"])
        return lax.select(best == keys, x, bits.from_extreme_key(best, x.dtype, largest=largest))

    return rule


RULES: dict[str, Rule] = {
    "scatter": _scatter,
    "scatter-add": _scatter_add,
    "scatter-sub": lambda x, indices, updates, **params: _scatter_add(
        x, indices, -updates, **params
    ),
    "scatter-mul": _scatter_mul,
    "scatter-max": _scatter_extreme(largest=True),
    "scatter-min": _scatter_extreme(largest=False),
}
