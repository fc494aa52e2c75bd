"""Element types, and the rules that give a result its type."""

import dataclasses
import enum
import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from samebits._core.schema import constant
from samebits._native import round_double

Kind = enum.Enum("Kind", "BOOLEAN UNSIGNED SIGNED FLOAT COMPLEX")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DType:
    """A component is an integer below 2^precision times 2^e, with low <= e <= high - precision."""

    name: str
    code: int
    numpy: np.dtype[Any]
    size: int
    kind: Kind
    is_float: bool  # of that kind, and real
    precision: int
    low: int
    high: int
    is_complex: bool = False  # then the code and the limits are those of one part

    @property
    def part(self) -> "DType":
        """The type of a complex number's two parts, or a real type itself."""
        return _PART.get(self, self)

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.UNSIGNED, Kind.SIGNED)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_any, (self.name,)


def _define(scalar: Any, kind: Kind) -> DType:
    dtype, is_float = np.dtype(scalar), kind is Kind.FLOAT
    bits = 1 if kind is Kind.BOOLEAN else 8 * dtype.itemsize
    limits = bits, 0, bits
    if is_float:
        info = ml_dtypes.finfo(scalar)
        limits = info.nmant + 1, info.minexp - info.nmant, info.maxexp
    code = constant("arith/element.h", f"k{dtype.name.capitalize()}")
    return DType(dtype.name, code, dtype, dtype.itemsize, kind, is_float, *limits)


def _complex_of(part: DType) -> DType:
    dtype = np.dtype(f"c{2 * part.size}")
    facts = part.precision, part.low, part.high
    return DType(dtype.name, part.code, dtype, dtype.itemsize, Kind.COMPLEX, False, *facts, True)


UINT8, UINT16, UINT32, UINT64 = (_define(f"uint{8 << k}", Kind.UNSIGNED) for k in range(4))
INT8, INT16, INT32, INT64 = (_define(f"int{8 << k}", Kind.SIGNED) for k in range(4))
FLOAT16, FLOAT32, FLOAT64 = (_define(f"float{16 << k}", Kind.FLOAT) for k in range(3))
BOOL, BFLOAT16 = _define("bool", Kind.BOOLEAN), _define(ml_dtypes.bfloat16, Kind.FLOAT)

COMPLEX64, COMPLEX128 = _complex_of(FLOAT32), _complex_of(FLOAT64)

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
INTEGERS = (UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64)
BY_NAME = {dtype.name: dtype for dtype in (*FLOATS, *INTEGERS, BOOL)}
BY_NUMPY = {dtype.numpy: dtype for dtype in BY_NAME.values()}
ANY_BY_NAME = BY_NAME | {dtype.name: dtype for dtype in (COMPLEX64, COMPLEX128)}
ANY_BY_NUMPY = {dtype.numpy: dtype for dtype in ANY_BY_NAME.values()}
_PART = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}
_HALVED = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64, INT64: INT32, UINT64: UINT32}


class NotReal(TypeError):
    """Code for real numbers met a complex type. A primitive then turns to its complex form."""


def unsupported(name: object) -> TypeError:
    if str(name) in ("complex64", "complex128"):
        return NotReal(
            f"This operation takes real numbers only, and got {name}. "
            "Pass the real and imaginary parts separately, as x.real and x.imag."
        )
    return TypeError(
        "samebits works on float16, bfloat16, float32, float64, complex64, complex128, integers "
        f"and booleans, not {name}. Convert to one of those first."
    )


def resolve(spec: Any) -> DType:
    """The real type that a `dtype=` argument of any array library names."""
    dtype = resolve_any(spec)
    if dtype.is_complex:
        raise unsupported(dtype)
    return dtype


def resolve_any(spec: Any) -> DType:
    """Like `resolve`, but the type may be complex."""
    if isinstance(spec, DType):
        return spec
    if type(spec).__module__ == "torch":
        name = str(spec).removeprefix("torch.")
    else:
        try:
            name = np.dtype(spec).name
        except (TypeError, ValueError):
            name = repr(spec)
    if name not in ANY_BY_NAME:
        raise unsupported(name)
    return ANY_BY_NAME[name]


def complex_for(dtype: DType) -> DType:
    """The narrower complex type if its parts hold every value of this type, or else the wider."""
    return COMPLEX64 if holds(FLOAT32, dtype) else COMPLEX128


def holds(wide: DType, narrow: DType) -> bool:
    """Whether the float type `wide` holds every value of `narrow`."""
    return (
        wide.precision >= narrow.precision and wide.low <= narrow.low and wide.high >= narrow.high
    )


def float_for(dtype: DType) -> DType:
    """NumPy's type for a function such as sqrt: the narrowest float that holds an integer."""
    if dtype.is_float or dtype.is_complex:
        return dtype
    return next((wide for wide in (FLOAT16, FLOAT32) if holds(wide, dtype)), FLOAT64)


def promote(*dtypes: DType) -> DType:
    return functools.reduce(_promote_pair, dtypes)


def _promote_pair(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a.is_complex or b.is_complex:
        return complex_for(_promote_pair(a.part, b.part))
    if not a.is_float and not b.is_float:
        return BY_NUMPY[np.promote_types(a.numpy, b.numpy)]
    own = [dtype for dtype in (a, b) if dtype.is_float]
    return next((wide for wide in (*own, FLOAT32) if holds(wide, a) and holds(wide, b)), FLOAT64)


def working_type(dtype: DType) -> DType:
    """The type of a composite's steps."""
    return dtype if dtype is FLOAT64 or dtype.is_complex else FLOAT32


def sum_type(dtype: DType) -> DType:
    return dtype if dtype.part.is_float else UINT64 if dtype.kind is Kind.UNSIGNED else INT64


def quotient_type(dtype: DType) -> DType:
    return dtype if dtype.part.is_float else FLOAT64


def default_type(natural: DType, x64: bool) -> DType:
    """JAX without x64 has no 64-bit types."""
    return natural if x64 else _HALVED.get(natural, natural)


def result_type(name: str, natural: DType, requested: DType | None, x64: bool) -> DType:
    if requested is None:
        return default_type(natural, x64)
    if natural.is_complex and not requested.is_complex:
        raise TypeError(
            f"{name}() has a complex result here, so dtype must be complex64 or complex128, not "
            f"{requested}. Leave dtype out, and take the result's .real if you need only that."
        )
    if natural.is_float and not requested.is_float:
        raise TypeError(
            f"{name}() has a real result here, so dtype must be a float type, not {requested}. "
            "Leave dtype out, and convert the result if you need integers."
        )
    if requested is BOOL and natural is not BOOL:
        raise TypeError(f"{name}() cannot give dtype=bool here. Compare its result with 0 instead.")
    if default_type(requested, x64) is not requested:
        raise TypeError(
            f"{name}() cannot return {requested} while JAX has 64-bit types turned off. "
            "Call jax.config.update('jax_enable_x64', True), or ask for a narrower dtype."
        )
    return requested


def scalar_bits(value: float, dtype: DType) -> int:
    """A Python number as an element's bits, rounded once whatever the floating-point mode."""
    if not dtype.is_float:
        signed = dtype.kind is Kind.SIGNED
        if not 0 <= value + (signed << dtype.high - 1) < 1 << dtype.high:
            raise OverflowError(
                f"The Python integer {value} does not fit the array's type, {dtype}. "
                "Convert the array to a wider type first."
            )
        return int(value) % (1 << 8 * dtype.size)
    if isinstance(value, int) and value.bit_length() > 53:
        value = _shorten(value, dtype)
    return round_double(dtype.code, value)


def _shorten(value: int, dtype: DType) -> float:
    """Round a long integer to the type's precision, which float64 then holds exactly."""
    dropped = value.bit_length() - dtype.precision
    kept, rest = divmod(abs(value), 1 << dropped)
    kept += 2 * rest + kept % 2 > 1 << dropped
    size = math.inf if kept.bit_length() + dropped > dtype.high else math.ldexp(kept, dropped)
    return -size if value < 0 else size
