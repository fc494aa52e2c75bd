"""IEEE arithmetic from XLA's own instructions, which fuse into one kernel and need none of ours.

The formulas are exact on a device that keeps subnormals, as an NVIDIA GPU does and XLA's CPU
threads do not. Nothing is taken on trust: see trial.py.

Every result passes through `bits.canonical`, so XLA and LLVM see no float expression of more than
one operation, and have nothing to fuse, reassociate or keep in excess precision. What remains is
their rewriting of one operation with a constant operand, which each formula deals with.
"""

from typing import Any

import numpy as np
from jax import lax

from samebits._frameworks.jax.instructions import instruction
from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import Array

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def covers(name: str, source: Any, target: Any) -> bool:
    """Whether there is a formula for this function of `plain`, between these float types."""
    if name == "astype":
        return bool((source.itemsize, target.itemsize) != (8, 2))  # devices round that twice
    return bool(source == target and (name != "divide" or source != FLOAT64))


def astype(x: Array, dtype: Any) -> Array:
    if FLOAT32 not in (x.dtype, dtype):
        x = astype(x, FLOAT32)  # exact
    return bits.canonical(instruction("convert", x, dtype=dtype))


def from_integer(n: Array, dtype: Any) -> Array:
    """To float32 or float64. It is one rounding and meets no subnormal, so the CPU may use it."""
    return bits.canonical(instruction("convert", n, dtype=dtype))


def add(x: Array, y: Array) -> Array:
    # XLA drops the addition of a constant zero, which is wrong for -0 + 0. A sum is -0 only if
    # both terms are negative.
    total = bits.of(_rounded("add", x, y))
    negative_zero = total == bits.format_of(x.dtype).sign
    signed_zero = bits.sign(x) & bits.sign(y)
    return bits.to_float(lax.select(negative_zero, signed_zero, total), x.dtype)


def subtract(x: Array, y: Array) -> Array:
    return add(x, bits.to_float(bits.of(y) ^ bits.format_of(y.dtype).sign, y.dtype))


def multiply(x: Array, y: Array) -> Array:
    return _rounded("multiply", x, y)


def divide(x: Array, y: Array) -> Array:
    return _through_float64("divide", x, y)


def sqrt(x: Array) -> Array:
    return _rounded("sqrt", x) if x.dtype == FLOAT64 else _through_float64("sqrt", x)


def _rounded(name: str, *operands: Array) -> Array:
    """16-bit types go through float32. With 2p + 2 bits or more, a second rounding to p bits
    changes no sum, product, quotient or root (Figueroa, 1995).
    """
    dtype = operands[0].dtype
    if dtype.itemsize > 2:
        return bits.canonical(instruction(name, *operands))
    return astype(_rounded(name, *(astype(x, FLOAT32) for x in operands)), dtype)


def _through_float64(name: str, *operands: Array) -> Array:
    """A GPU's float32 division and root are approximate, and its float64 ones are not."""
    narrow = astype(for_float32(name, *(astype(x, FLOAT64) for x in operands)), FLOAT32)
    dtype = operands[0].dtype
    return narrow if dtype == FLOAT32 else astype(narrow, dtype)


def for_float32(name: str, *operands: Array) -> Array:
    """A quotient or root of float32 values held in float64, which is still to be narrowed.

    The float64 result is rounded to a multiple of 4 ulps, on its bits. That keeps the compilers
    from narrowing the operation again, and undoes the error, under 1.5 ulps, of XLA's multiplying
    by the reciprocal of a constant. It moves nothing onto or over a midpoint of two float32
    numbers: a quotient that is not on one is over 8 ulps away, and a root over 4.
    """
    return bits.to_float(bits.of(_rounded(name, *operands)) + 2 & ~3, FLOAT64)
