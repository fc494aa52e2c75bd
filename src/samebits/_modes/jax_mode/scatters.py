"""Scatters, whose duplicate indices a GPU visits in no fixed order."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from samebits import _ops
from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import (
    Array,
    NoReplacement,
    PortableHere,
    Rule,
    is_float,
    positions,
)


def add_at(bins: Array, index: Array, values: Array) -> Array:
    """`index_add` on the first axis, where the index len(bins) drops a value."""
    spare = jnp.zeros((1, *bins.shape[1:]), bins.dtype)
    return _ops.index_add(jnp.concatenate([bins, spare]), index, values)[:-1]


def _as_rows(
    x: Array, indices: Array, updates: Array, *, dimension_numbers: Any, mode: Any, **_: Any
) -> tuple[Array, Array, Array]:
    """The same scatter on matrices: x's rows, an index for `add_at`, and the rows of updates."""
    numbers = dimension_numbers
    unwindowed = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    windowed = [axis for axis in range(x.ndim) if axis not in unwindowed]
    update_axes = dict(zip(windowed, numbers.update_window_dims, strict=True))
    # Trailing axes that every update covers whole need no index of their own.
    rank, extra = x.ndim, updates.ndim - x.ndim
    while (
        update_axes.get(rank - 1) == rank - 1 + extra
        and updates.shape[rank - 1 + extra] == x.shape[rank - 1]
        and rank - 1 not in numbers.scatter_dims_to_operand_dims
    ):
        rank -= 1
        del update_axes[rank]
    rows, columns = math.prod(x.shape[:rank]), math.prod(x.shape[rank:])
    # The matching gather reads each update's destination from an array of row numbers.
    index = lax.gather(
        positions(x.shape[:rank]),
        indices,
        lax.GatherDimensionNumbers(
            tuple(update_axes.values()),
            numbers.inserted_window_dims,
            numbers.scatter_dims_to_operand_dims,
            numbers.operand_batching_dims,
            numbers.scatter_indices_batching_dims,
        ),
        [updates.shape[update_axes[axis]] if axis in update_axes else 1 for axis in range(rank)],
        mode="clip" if mode == lax.GatherScatterMode.CLIP else "fill",
        fill_value=rows,
    )
    return x.reshape(rows, columns), index.ravel(), updates.reshape(index.size, columns)


def _scatter_add(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    if 0 in (x.size, updates.size):
        return x
    return add_at(*_as_rows(x, indices, updates, **params)).reshape(x.shape)


def _may_collide(indices: Array, *, unique_indices: bool, dimension_numbers: Any, **_: Any) -> bool:
    batch = dimension_numbers.scatter_indices_batching_dims
    counts = [count for axis, count in enumerate(indices.shape[:-1]) if axis not in batch]
    return not unique_indices and math.prod(counts) > 1


def _last_updates(x: Array, indices: Array, updates: Array, **params: Any) -> tuple[Array, Array]:
    """For each element of x, whether any update reaches it, and the last one that does."""
    rows, index, values = _as_rows(x, indices, updates, **params)
    order = positions(index.shape)
    last = jnp.full(len(rows), -1, order.dtype).at[index].max(order, mode="drop")
    reached = jnp.broadcast_to(last[:, None] >= 0, rows.shape)
    return reached.reshape(x.shape), jnp.take(values, last, 0, mode="clip").reshape(x.shape)


def _scatter(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    if params["update_jaxpr"] is not None:  # at[].apply, which runs once for each duplicate
        if is_float(x):
            raise NoReplacement("with a function to apply")
        raise PortableHere
    if is_float(x):
        return bits.moved(lax.scatter_p, x, indices, updates, **params)
    if 0 in (x.size, updates.size) or not _may_collide(indices, **params):
        raise PortableHere
    return lax.select(*_last_updates(x, indices, updates, **params), x)


def _scatter_mul(x: Array, indices: Array, updates: Array, **params: Any) -> Array:
    if 0 in (x.size, updates.size):
        return x
    if _may_collide(indices, **params):
        raise NoReplacement("without unique_indices=True")
    reached, factors = _last_updates(x, indices, updates, **params)
    return lax.select(reached, x * factors, x)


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
