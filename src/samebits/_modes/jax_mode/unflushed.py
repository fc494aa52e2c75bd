"""float32 arithmetic by XLA alone on a device that flushes subnormals, as XLA's CPU does.

Each operation is done in float64, where no operand or result is subnormal, and rounded again, which
changes nothing (see native.py). Subnormals go in and come out as integers, in units of 2^-149.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from samebits._frameworks.jax.instructions import instruction
from samebits._modes.jax_mode import bits, native
from samebits._modes.jax_mode.native import FLOAT32, FLOAT64
from samebits._modes.jax_mode.rules import Array

UNIT, LEAST_NORMAL = np.float64(2.0**-149), np.float64(2.0**-126)
ALIGNER = np.float64(2.0**-97)  # its ulp is the unit, so adding it rounds to whole units


def covers(name: str, source: Any, target: Any) -> bool:
    return bool(name != "astype" and source == target == FLOAT32)


def _widened(x: Array) -> Array:
    size = bits.magnitude(x)
    small = bits.of(instruction("multiply", instruction("convert", size, dtype=FLOAT64), UNIT))
    sign = bits.of(x).astype(np.int64) & bits.format_of(FLOAT64).sign
    is_small = size < bits.format_of(FLOAT32).least_normal
    pattern = jnp.where(is_small, small | sign, bits.of(instruction("convert", x, dtype=FLOAT64)))
    return bits.to_float(pattern, FLOAT64)


def _narrowed(x: Array) -> Array:
    size = bits.magnitude(x)
    aligned = instruction("add", bits.to_float(size, FLOAT64), ALIGNER)
    units = (bits.of(aligned) - ALIGNER.view(np.int64)).astype(np.int32)
    sign = (bits.sign(x) >> 32).astype(np.int32)
    is_small = size < LEAST_NORMAL.view(np.int64)
    pattern = jnp.where(is_small, units | sign, bits.of(native.astype(x, FLOAT32)))
    return bits.to_float(pattern, FLOAT32)


def _in_float64(operation: Callable[..., Array], *operands: Array) -> Array:
    return _narrowed(operation(*map(_widened, operands)))


add = partial(_in_float64, native.add)
subtract = partial(_in_float64, native.subtract)
multiply = partial(_in_float64, native.multiply)
divide = partial(_in_float64, partial(native.for_float32, "divide"))
sqrt = partial(_in_float64, partial(native.for_float32, "sqrt"))
