"""Comparisons, extremes and sorting, on integer keys. Ties go to the lower index."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import Array, PortableHere, Rule, is_float


def _compare(relation: Callable[[Array, Array], Array], x: Array, y: Array, **_: Any) -> Array:
    return relation(bits.value_key(x), bits.value_key(y)) & ~(bits.is_nan(x) | bits.is_nan(y))


def _compare_totally(relation: Callable[..., Array], x: Array, y: Array, **_: Any) -> Array:
    return relation(bits.total_key(x), bits.total_key(y))


def _extreme(primitive: Any, *, largest: bool) -> Rule:
    """The same primitive on keys: NaN wins, and +0 is above -0."""

    def rule(*operands: Array, out: Any, **params: Any) -> Array:
        keys = (bits.extreme_key(x, largest=largest) for x in operands)
        return bits.from_extreme_key(primitive.bind(*keys, **params), out.dtype, largest=largest)

    return rule


def rank_key(x: Array, *, nan_first: bool = False) -> Array:
    """Keys on which the zeros tie, as do all NaNs."""
    nan = bits.format_of(x.dtype).nan
    return jnp.where(bits.is_nan(x), -nan if nan_first else nan, bits.value_key(x))


def _position(primitive: Any, *, largest: bool) -> Rule:
    return lambda x, out, **params: primitive.bind(rank_key(x, nan_first=not largest), **params)


def _sort(*operands: Array, dimension: int, is_stable: bool, num_keys: int, **_: Any) -> Any:
    """Always stable. Floats travel as bit patterns, as XLA's CPU would convert bfloat16."""
    if is_stable and not any(map(is_float, operands)):
        raise PortableHere
    keys = [rank_key(x) if is_float(x) else x for x in operands[:num_keys]]
    cargo = [bits.of(x) if is_float(x) else x for x in operands]
    moved = lax.sort((*keys, *cargo), dimension, is_stable=True, num_keys=num_keys)[num_keys:]
    pairs = zip(moved, operands, strict=True)
    return [bits.to_float(y, x.dtype) if is_float(x) else y for y, x in pairs]


def _top_k(x: Array, *, k: int, axis: int, **_: Any) -> Any:
    keys = bits.extreme_key(x, largest=True) if is_float(x) else x
    places = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    best = lax.slice_in_dim(lax.sort((~keys, places), axis, is_stable=True)[1], 0, k, axis=axis)
    return jnp.take_along_axis(x, best, axis, mode="clip"), best


RULES: dict[str, Rule] = {
    **{name: partial(_compare, getattr(lax, name)) for name in ("eq", "lt", "le", "gt", "ge")},
    **{f"{name}_to": partial(_compare_totally, getattr(lax, name)) for name in ("eq", "lt", "le")},
    "ne": lambda x, y, **_: ~_compare(lax.eq, x, y),
    **{
        f"{form}{end}": _extreme(getattr(lax, f"{form}{end}_p"), largest=end == "max")
        for form in ("", "reduce_", "cum", "reduce_window_")
        for end in ("max", "min")
    },
    "clamp": lambda low, x, high, **_: lax.min(lax.max(low, x), high),
    "argmax": _position(lax.argmax_p, largest=True),
    "argmin": _position(lax.argmin_p, largest=False),
    "sort": _sort,
    "top_k": _top_k,
}
