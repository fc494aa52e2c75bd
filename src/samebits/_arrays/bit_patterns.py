"""Host arrays read as bit patterns.

Nothing here uses floating-point arithmetic, so a flush-to-zero mode cannot hide a subnormal.
"""

import decimal
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}

_CHUNK_ELEMENTS = 1 << 16
# Enough significant digits to tell any two values of the type apart.
_DECIMAL_DIGITS = {"float16": 5, "bfloat16": 4, "float32": 9, "float64": 17}


def as_reals(array: NDArray[Any]) -> NDArray[Any]:
    """A real array itself; a complex one with a last axis for its two parts."""
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def chunks(*arrays: NDArray[Any]) -> Iterator[list[NDArray[Any]]]:
    """Walk real arrays of one shape and type in C order, as little-endian unsigned integers.

    Every NaN comes out as the positive quiet NaN with no payload, and every true as 1.
    A chunk is valid only until the next is drawn.
    """
    dtype = arrays[0].dtype
    unsigned = np.dtype(f"<u{dtype.itemsize}")
    walk = np.nditer(
        [array.view(unsigned.newbyteorder(array.dtype.byteorder)) for array in arrays],
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[unsigned] * len(arrays),
        order="C",
        casting="equiv",
        buffersize=_CHUNK_ELEMENTS,
    )
    for step in walk:
        parts: Any = step if len(arrays) > 1 else [step]
        yield [_canonical(part, dtype) for part in parts]


def is_nan(bits: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    if dtype.name not in FRACTION_BITS:
        return np.zeros(bits.shape, np.bool_)
    magnitude: NDArray[Any] = bits & (_sign_bit(dtype) - 1)
    return magnitude > _infinity(dtype)


def distance(a: NDArray[Any], b: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Count the steps between values on the type's number line, where the two zeros coincide."""
    a, b = _rank(a, dtype), _rank(b, dtype)
    steps: NDArray[Any] = np.maximum(a, b) - np.minimum(a, b)
    return steps


def spell(bits: int, dtype: np.dtype[Any]) -> str:
    """Write one value for a person: a float both in hexadecimal and in decimal."""
    sign_bit = _sign_bit(dtype)
    if dtype.kind == "b":
        return str(bool(bits))
    if dtype.name not in FRACTION_BITS:
        return str(bits - 2 * (bits & sign_bit) if dtype.kind == "i" else bits)

    sign, magnitude = "-" if bits & sign_bit else "", bits & (sign_bit - 1)
    if magnitude >= _infinity(dtype):
        return "nan" if magnitude > _infinity(dtype) else f"{sign}inf"
    if magnitude == 0:
        return f"{sign}0x0p+0 ({sign}0)"

    width = FRACTION_BITS[dtype.name]
    field, fraction = divmod(magnitude, 1 << width)
    leading = int(field > 0)
    exponent = max(field, 1) - (_infinity(dtype) >> (width + 1))
    digits = f"{fraction << (-width % 4):0{(width + 3) // 4}x}"
    significand, scale = (leading << width) | fraction, exponent - width
    value = decimal.Context(prec=_DECIMAL_DIGITS[dtype.name]).divide(
        significand << max(scale, 0), 1 << max(-scale, 0)
    )
    return f"{sign}0x{leading}.{digits}p{exponent:+d} ({sign}{value:g})"


def _canonical(bits: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "b":
        bits = np.minimum(bits, 1)
    nan = is_nan(bits, dtype)
    if nan.any():
        bits = bits.copy()
        bits[nan] = _infinity(dtype) | 1 << (FRACTION_BITS[dtype.name] - 1)
    return np.ascontiguousarray(bits)


def _rank(bits: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Map patterns to unsigned integers that are ordered as the values are."""
    sign_bit = _sign_bit(dtype)
    if dtype.name in FRACTION_BITS:
        magnitude = bits & (sign_bit - 1)
        bits = np.where(bits >= sign_bit, sign_bit - magnitude, sign_bit + magnitude)
    elif dtype.kind == "i":
        bits = bits ^ sign_bit
    return bits


def _sign_bit(dtype: np.dtype[Any]) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def _infinity(dtype: np.dtype[Any]) -> int:
    return _sign_bit(dtype) - (1 << FRACTION_BITS[dtype.name])
