"""Elementwise operations whose results IEEE 754 defines, and conversions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from samebits._frameworks.jax import scopes
from samebits._frameworks.jax.instructions import instruction
from samebits._frameworks.jax.lowering import equations_of_loop
from samebits._modes.jax_mode import bits, native, ordering, portable, trial, unflushed
from samebits._modes.jax_mode.rules import Array, Rule, index_type, is_float
from samebits._primitives import plain

# unflushed.py compiles slowly, so it is kept for where our call's fixed cost is most of the time.
# A longer loop is worth it only if that leaves no call at all, as XLA then fuses far more.
MOST_ELEMENTS, MOST_EQUATIONS, MOST_EQUATIONS_WITHOUT_CALLS = 64, 64, 256


def _is_native(name: str, operands: tuple[Array, ...], target: Any) -> bool:
    device = jax.config.jax_default_device
    return all(
        is_float(x) and native.covers(name, x.dtype, target) for x in operands
    ) and trial.native_is_exact(device, operands[0].dtype)


def prefers_unflushed(out: Any) -> bool:
    loop = _is_small(out) and equations_of_loop(MOST_EQUATIONS_WITHOUT_CALLS)
    return bool(loop and (len(loop) <= MOST_EQUATIONS or all(map(_needs_no_call, loop))))


def _is_small(out: Any) -> bool:
    return bool(out.size <= MOST_ELEMENTS and out.dtype == np.float32)


def _needs_no_call(equation: Any) -> bool:
    name = equation.primitive.name
    floats = [x.aval for x in equation.outvars if hasattr(x.aval, "dtype") and is_float(x.aval)]
    if not floats or name in portable.NAMES or name in ordering.RULES:
        return True
    return name in RULES and all(map(_is_small, floats))


def _is_unflushed(name: str, operands: tuple[Array, ...], out: Any) -> bool:
    return (
        prefers_unflushed(out)
        and all(unflushed.covers(name, x.dtype, out.dtype) for x in operands)
        and trial.passes(jax.config.jax_default_device, out.dtype, unflushed)
    )


def _sealed(x: Array) -> Array:
    """Where a block is only part of a program, stock arithmetic may have made x, and XLA would
    fuse that with our instruction.
    """
    return x if scopes.covers_thread() else bits.canonical(x)


def _ieee(name: str, *operands: Array, out: Any, **_: Any) -> Array:
    if _is_native(name, operands, out.dtype):
        return getattr(native, name)(*map(_sealed, operands))
    if _is_unflushed(name, operands, out):
        return getattr(unflushed, name)(*map(_sealed, operands))
    return getattr(plain, name)(*operands, dtype=out.dtype)


def _convert(x: Array, *, out: Any, **_: Any) -> Array:
    if x.dtype == out.dtype:
        return x
    if out.dtype == bool:
        return bits.magnitude(x) != 0
    if x.dtype == bool:
        form = bits.format_of(out.dtype)
        return bits.to_float(x.astype(form.integer) * form.one, out.dtype)
    if not is_float(out):
        return _to_integer(x, out.dtype)
    if not is_float(x) and out.dtype.itemsize > 2:
        return native.from_integer(x, out.dtype)
    if not is_float(x) and x.dtype.itemsize <= 2:
        return x.astype(np.float32).astype(out.dtype)  # the first is exact
    if _is_native("astype", (x,), out.dtype):
        return native.astype(_sealed(x), out.dtype)
    return plain.astype(x, out.dtype)


def _to_integer(x: Array, dtype: Any) -> Array:
    """Truncates and saturates, with 0 for NaN. XLA defines only the conversions that fit."""
    form, ends, size = bits.format_of(x.dtype), jnp.iinfo(dtype), bits.magnitude(x)
    beyond = min(int(form.one) + (int(ends.max).bit_length() << form.fraction_bits), form.infinity)
    is_negative = bits.of(x) < 0
    fits = (size < form.integer(beyond)) & (~is_negative | (ends.min < 0))
    whole = instruction("convert", bits.to_float(bits.of(x) * fits, x.dtype), dtype=dtype)
    end = jnp.where(is_negative, np.array(ends.min, dtype), np.array(ends.max, dtype))
    return jnp.where(fits | bits.is_nan(x), whole, end)


def _iota(*, out: Any, dimension: int, **_: Any) -> Array:
    counts = lax.broadcasted_iota(index_type(out.shape[dimension]), out.shape, dimension)
    return counts.astype(out.dtype)


def integer_pow(x: Array, *, y: int, **_: Any) -> Array:
    if y < 0:
        return 1 / integer_pow(x, y=-y)
    if y < 2:
        return x if y else jnp.ones_like(x)
    root = integer_pow(x, y=y // 2)
    return root * root * x if y % 2 else root * root


def _sign(x: Array, **_: Any) -> Array:
    form, size = bits.format_of(x.dtype), bits.magnitude(x)
    size = jnp.where((size == 0) | bits.is_nan(x), size, form.one)
    return bits.with_sign_of(x, bits.to_float(size, x.dtype))


def _to_whole(name: str, x: Array, **_: Any) -> Array:
    """A subnormal rounds as the least normal number does, which nothing flushes."""
    form, size = bits.format_of(x.dtype), bits.magnitude(x)
    size = jnp.where(size == 0, size, lax.max(size, form.least_normal))
    return bits.with_sign_of(x, instruction(name, bits.to_float(size | bits.sign(x), x.dtype)))


def _round(x: Array, *, rounding_method: Any, **_: Any) -> Array:
    to_even = rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN
    return _to_whole("round_nearest_even" if to_even else "round_nearest_afz", x)


def _nextafter(x: Array, y: Array, **_: Any) -> Array:
    form, start, end = bits.format_of(x.dtype), bits.value_key(x), bits.value_key(y)
    outward = (start < end) == (start > 0)
    moved = jnp.where(
        start == 0, bits.sign(y) | 1, bits.of(x) + 2 * outward.astype(form.integer) - 1
    )
    moved = jnp.where(start == end, bits.of(y), moved)
    return bits.to_float(jnp.where(bits.is_nan(x) | bits.is_nan(y), form.nan, moved), x.dtype)


def _reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int, **_: Any) -> Array:
    """To nearest, ties to even. Fewer exponent bits leave no subnormals, as in XLA."""
    form = bits.format_of(x.dtype)
    size = lax.min(bits.magnitude(x), form.infinity)
    if (dropped := form.fraction_bits - mantissa_bits) > 0:
        size = size + (size >> dropped & 1) + ((1 << dropped - 1) - 1) >> dropped << dropped
    if exponent_bits < form.width - 1 - form.fraction_bits:
        reach = (1 << exponent_bits - 1) << form.fraction_bits
        least = int(form.one) - reach + 2 * int(form.least_normal)
        size = jnp.where(size >= form.one + reach, form.infinity, jnp.where(size < least, 0, size))
    return bits.to_float(jnp.where(bits.is_nan(x), form.nan, size | bits.sign(x)), x.dtype)


def _remainder(x: Array, y: Array, **_: Any) -> Array:
    """C's fmod, which is always exact, by long division of the significands."""
    x, y = jnp.broadcast_arrays(x, y)
    form = bits.format_of(x.dtype)
    fraction, digits = form.fraction_bits, 62 - form.fraction_bits

    def decode(z: Array) -> tuple[Array, Array]:
        size = bits.magnitude(z).astype(np.int64)
        exponent = lax.max(size >> fraction, np.int64(1)) - 1
        return size - (exponent << fraction), exponent

    (dividend, high), (divisor, low) = decode(x), decode(y)
    invalid = (bits.magnitude(x) >= form.infinity) | (divisor == 0) | bits.is_nan(y)
    divisor = jnp.maximum(divisor, 1)

    def bring_down(state: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, gap = state
        step = jnp.minimum(gap, digits)
        return lax.rem(rest << step, divisor), gap - step

    start = lax.rem(dividend, divisor), jnp.where(invalid, 0, jnp.maximum(high - low, 0))
    rest, _gap = lax.while_loop(lambda state: jnp.any(state[1] > 0), bring_down, start)
    shift = jnp.minimum(lax.clz(rest) - (63 - fraction), low)
    size = jnp.where(rest == 0, 0, (rest << shift) + (low - shift << fraction)).astype(form.integer)
    pattern = jnp.where(bits.magnitude(x) < bits.magnitude(y), bits.of(x), size | bits.sign(x))
    return bits.to_float(jnp.where(invalid, form.nan, pattern), x.dtype)


RULES: dict[str, Rule] = {
    "add": partial(_ieee, "add"),
    "add_any": partial(_ieee, "add"),
    "sub": partial(_ieee, "subtract"),
    "mul": partial(_ieee, "multiply"),
    "div": partial(_ieee, "divide"),
    "sqrt": partial(_ieee, "sqrt"),
    "rem": _remainder,
    "square": lambda x, **_: x * x,
    "one_minus_square": lambda x, **_: (1 + x) * (1 - x),
    "integer_pow": integer_pow,
    # A GPU's compiler turns these back into float instructions, which change a NaN's bits.
    "neg": lambda x, **_: bits.canonical(
        bits.to_float(bits.of(x) ^ bits.format_of(x.dtype).sign, x.dtype)
    ),
    "abs": lambda x, **_: bits.canonical(bits.to_float(bits.magnitude(x), x.dtype)),
    "sign": _sign,
    "floor": partial(_to_whole, "floor"),
    "ceil": partial(_to_whole, "ceil"),
    "round": _round,
    "nextafter": _nextafter,
    "is_finite": lambda x, **_: bits.magnitude(x) < bits.format_of(x.dtype).infinity,
    "convert_element_type": _convert,
    "reduce_precision": _reduce_precision,
    "iota": _iota,
}
