"""Floats as integers, on which no device flushes subnormals and no compiler fuses anything."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from samebits._modes.jax_mode.rules import Array, is_float


class Format(NamedTuple):
    """Bit patterns, as NumPy scalars of the signed integer type of the same width."""

    integer: Any
    width: int
    fraction_bits: int
    sign: Any
    magnitude: Any  # the mask of all but the sign
    least_normal: Any
    one: Any
    infinity: Any
    nan: Any


def format_of(dtype: Any) -> Format:
    info = jnp.finfo(dtype)
    integer, sign, normal = np.dtype(f"int{info.bits}").type, 1 << info.bits - 1, 1 << info.nmant
    one, infinity = (info.maxexp - 1) * normal, sign - normal
    patterns = (-sign, sign - 1, normal, one, infinity, infinity + normal // 2)
    return Format(integer, info.bits, info.nmant, *map(integer, patterns))


def _integer_of(dtype: Any) -> Any:
    return np.dtype(f"int{jnp.finfo(dtype).bits}")


def of(x: Array) -> Array:
    return lax.bitcast_convert_type(x, _integer_of(x.dtype))


def to_float(pattern: Array, dtype: Any) -> Array:
    return lax.bitcast_convert_type(pattern, dtype)


def magnitude(x: Array) -> Array:
    return of(x) & format_of(x.dtype).magnitude


def sign(x: Array) -> Array:
    return of(x) & format_of(x.dtype).sign


def is_nan(x: Array) -> Array:
    return magnitude(x) > format_of(x.dtype).infinity


def with_sign_of(x: Array, size: Array) -> Array:
    """The magnitude of `size` with the sign of x; a NaN gets none."""
    return canonical(to_float(magnitude(size) | sign(x), x.dtype))


def canonical(x: Array) -> Array:
    """x with our one NaN, in a form that a compiler cannot see through.

    It must not be a select: LLVM moves a later addition into the arms of one, where the addition
    would meet the product that made x and fuse with it.
    """
    form, size = format_of(x.dtype), magnitude(x)
    where_nan = (form.infinity - size) >> form.integer(form.width - 1)
    size = lax.min(size, form.infinity) | where_nan & (form.nan ^ form.infinity)
    return to_float(size | sign(x) & ~where_nan, x.dtype)


def value_key(x: Array) -> Array:
    """Integers that compare as the numbers do, with the zeros equal. NaNs are the caller's care."""
    return lax.select(of(x) < 0, -magnitude(x), magnitude(x))


def total_key(x: Array) -> Array:
    """Integers in IEEE 754's total order, where -0 is below +0."""
    return _flip_negatives(of(x), format_of(x.dtype))


def extreme_key(x: Array, *, largest: bool) -> Array:
    """Like `total_key`, but every NaN beats every number."""
    form = format_of(x.dtype)
    return jnp.where(is_nan(x), form.nan if largest else ~form.nan, total_key(x))


def from_extreme_key(key: Array, dtype: Any, *, largest: bool) -> Array:
    """A key beyond the losing end, which is what no terms give, becomes that end's infinity."""
    form = format_of(dtype)
    if largest:
        return to_float(_flip_negatives(lax.max(key, ~form.infinity), form), dtype)
    pattern = _flip_negatives(lax.min(key, form.infinity), form)
    return to_float(jnp.where(key == ~form.nan, form.nan, pattern), dtype)


def moved(primitive: Any, *operands: Array, out: Any, **params: Any) -> Any:
    """A primitive that only copies elements, run on their patterns."""
    if params.get("fill_value") is not None:
        fill = np.array(params["fill_value"], out.dtype)
        params["fill_value"] = int(fill.view(_integer_of(out.dtype)))
    results = primitive.bind(*(of(x) if is_float(x) else x for x in operands), **params)
    return jax.tree.map(lambda pattern: to_float(pattern, out.dtype), results)


def _flip_negatives(pattern: Array, form: Format) -> Array:
    return pattern ^ (pattern >> form.integer(form.width - 1)) & form.magnitude
