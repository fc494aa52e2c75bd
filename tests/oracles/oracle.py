"""Every operation again, slowly and obviously, in Python's integers.

It shares no code with samebits and does no floating-point arithmetic. An array becomes big integers
times one power of two; NumPy only holds them (as objects) and does the indexing. Each function
takes NumPy arrays and returns one, 0-d for a full reduction.
"""

import functools
import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class Format:
    """An IEEE 754 binary format, and rounding into its bit patterns."""

    def __init__(self, dtype, exponent_bits, fraction_bits):
        self.dtype = np.dtype(dtype)
        self.unsigned = np.dtype(f"u{self.dtype.itemsize}")
        self.fraction_bits = fraction_bits
        self.bias = (1 << (exponent_bits - 1)) - 1
        self.least_exponent = 1 - self.bias - fraction_bits  # that of the smallest subnormal
        self.sign = 1 << (exponent_bits + fraction_bits)
        self.infinity = self.sign - (1 << fraction_bits)
        self.nan = self.infinity | 1 << (fraction_bits - 1)

    def round(self, integer, exponent):
        """The bits nearest to integer * 2**exponent, ties to even; +0 for zero."""
        if integer == 0:
            return 0
        sign, magnitude = (self.sign, -integer) if integer < 0 else (0, integer)
        ulp = max(magnitude.bit_length() + exponent - self.fraction_bits - 1, self.least_exponent)
        dropped = ulp - exponent
        if dropped <= 0:
            kept = magnitude << -dropped
        else:
            kept = magnitude >> dropped
            rest, half = magnitude - (kept << dropped), 1 << (dropped - 1)
            if rest > half or (rest == half and kept & 1):
                kept += 1
        # The leading bit of `kept`, and any carry out of it, add into the exponent field.
        return sign | min(((ulp - self.least_exponent) << self.fraction_bits) + kept, self.infinity)

    def round_ratio(self, numerator, denominator, exponent=0):
        """Round numerator / denominator * 2**exponent, for a positive denominator."""
        shift = max(0, 64 + denominator.bit_length() - numerator.bit_length())
        quotient, remainder = divmod(numerator << shift, denominator)
        # With 63 or more bits in the quotient, any point inside its last unit rounds alike.
        return self.round(2 * quotient + (remainder != 0), exponent - shift - 1)

    def round_root(self, numerator, denominator, exponent=0):
        """Round sqrt(numerator / denominator * 2**exponent)."""
        shift = max(0, 128 + denominator.bit_length() - numerator.bit_length())
        shift += (exponent - shift) % 2
        root = math.isqrt((numerator << shift) // denominator)
        inexact = root * root * denominator != numerator << shift
        return self.round(2 * root + inexact, (exponent - shift) // 2 - 1)

    def array(self, bits):
        return np.array(bits, self.unsigned).view(self.dtype)


FORMATS = {
    "float16": Format(np.float16, 5, 10),
    "bfloat16": Format(BFLOAT16, 8, 7),
    "float32": Format(np.float32, 8, 23),
    "float64": Format(np.float64, 11, 52),
}


@dataclass
class Exact:
    """The values integers * 2**exponent. Where nan or infinite is set, the integer is 0."""

    integers: np.ndarray
    exponent: int
    nan: np.ndarray
    infinite: np.ndarray
    negative: np.ndarray  # the sign bit, which zeros and infinities have too

    @property
    def zero(self):
        return (self.integers == 0) & ~self.nan & ~self.infinite

    def rearranged(self, move):
        return Exact(
            move(self.integers), self.exponent, *map(move, (self.nan, self.infinite, self.negative))
        )

    def __neg__(self):
        return Exact(-self.integers, self.exponent, self.nan, self.infinite, ~self.negative)

    def __abs__(self):
        positive = np.zeros_like(self.negative)
        return Exact(abs(self.integers), self.exponent, self.nan, self.infinite, positive)

    def __mul__(self, other):
        nan = self.nan | other.nan | (self.infinite & other.zero) | (self.zero & other.infinite)
        return Exact(
            self.integers * other.integers,
            self.exponent + other.exponent,
            nan,
            (self.infinite | other.infinite) & ~nan,
            self.negative ^ other.negative,
        )

    def __add__(self, other):
        exponent = min(self.exponent, other.exponent)
        integers = (self.integers << (self.exponent - exponent)) + (
            other.integers << (other.exponent - exponent)
        )
        total = _with_infinities(
            integers,
            exponent,
            self.nan | other.nan,
            (self.infinite & ~self.negative) | (other.infinite & ~other.negative),
            (self.infinite & self.negative) | (other.infinite & other.negative),
        )
        total.negative |= self.negative & other.negative  # -0 + -0
        return total

    def summed(self, add_up):
        """Add terms with add_up, a linear function of an array; an exact zero is +0."""

        def reached_by(flags):
            return add_up(flags.astype(np.int64)) > 0

        return _with_infinities(
            add_up(self.integers),
            self.exponent,
            reached_by(self.nan),
            reached_by(self.infinite & ~self.negative),
            reached_by(self.infinite & self.negative),
        )


def _with_infinities(integers, exponent, nan, above, below):
    nan = nan | (above & below)
    infinite = (above | below) & ~nan
    integers = np.where(nan | infinite, 0, integers)
    return Exact(integers, exponent, nan, infinite, np.where(infinite, below, integers < 0))


def exact(x):
    """Decode an array. It gains a leading axis of length 1, so that no step yields a scalar."""
    x = np.asarray(x)
    x = x.astype(x.dtype.newbyteorder("="), copy=False)[None]
    if x.dtype.name not in FORMATS:
        never = np.zeros(x.shape, bool)
        return Exact(x.astype(object) + 0, 0, never, never, x < 0)
    form = FORMATS[x.dtype.name]
    bits = x.view(form.unsigned)
    negative = bits >= form.sign
    magnitude = (bits & (form.sign - 1)).astype(np.int64)
    field = np.maximum(magnitude >> form.fraction_bits, 1) - 1
    significand = np.where(magnitude < form.infinity, magnitude - (field << form.fraction_bits), 0)
    lowest = int(field[significand != 0].min(initial=2 * form.bias))
    shifts = np.maximum(field - lowest, 0).astype(object)
    return Exact(
        np.where(negative, -significand, significand).astype(object) << shifts,
        lowest + form.least_exponent,
        magnitude > form.infinity,
        magnitude == form.infinity,
        negative,
    )


def fractions(x):
    """The finite values of x, flattened."""
    value = exact(x)
    return [Fraction(2) ** value.exponent * integer for integer in value.integers.flat]


def from_fractions(values, dtype):
    form = FORMATS[np.dtype(dtype).name]
    return form.array([form.round_ratio(*Fraction(v).as_integer_ratio()) for v in values])


def _rounded(value, dtype, magnitudes=None):
    """Undo `exact`. magnitudes(form) may give the finite results' bits, flattened."""
    dtype, shape = np.dtype(dtype), value.integers.shape[1:]
    if dtype.name not in FORMATS:
        wrapped = [integer % (1 << 8 * dtype.itemsize) for integer in value.integers.flat]
        return np.array(wrapped, f"u{dtype.itemsize}").view(dtype).reshape(shape)
    form = FORMATS[dtype.name]
    if magnitudes is None:
        bits = [form.round(integer, value.exponent) for integer in value.integers.flat]
    else:
        bits = magnitudes(form)
    bits = np.array(bits, form.unsigned)
    bits[value.infinite.ravel()] = form.infinity
    bits[value.negative.ravel()] |= form.sign
    bits[value.nan.ravel()] = form.nan
    return bits.view(dtype).reshape(shape)


# Result types


def promoted(*arrays):
    dtypes = {np.asarray(x).dtype.newbyteorder("=") for x in arrays}
    if BFLOAT16 in dtypes and len(dtypes) > 1:
        dtypes = dtypes - {BFLOAT16} | {np.dtype(np.float32)}
    return functools.reduce(np.promote_types, dtypes)


def _sum_type(x):
    dtype = promoted(x)
    return dtype if dtype.name in FORMATS else np.dtype("u8" if dtype.kind == "u" else "i8")


def _real_type(*arrays):
    dtype = promoted(*arrays)
    return dtype if dtype.name in FORMATS else np.dtype(np.float64)


def _either(dtype, default):
    return default if dtype is None else dtype


# Reductions


def _runs(x, axis, keepdims):
    """x with the reduced axes merged into one last axis."""
    x = np.asarray(x)
    axes = range(x.ndim) if axis is None else [a % x.ndim for a in np.atleast_1d(axis).astype(int)]
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept]
    return x.transpose([*kept, *axes]).reshape([*shape, math.prod(x.shape[a] for a in axes)])


def _total(value):
    return value.summed(lambda terms: terms.sum(axis=-1))


def sum(x, axis=None, *, dtype=None, keepdims=False):
    return _rounded(_total(exact(_runs(x, axis, keepdims))), _either(dtype, _sum_type(x)))


def mean(x, axis=None, *, dtype=None, keepdims=False):
    runs = _runs(x, axis, keepdims)
    n, total = runs.shape[-1], _total(exact(runs))
    total.nan |= n == 0
    return _rounded(
        total,
        _either(dtype, _real_type(x)),
        lambda form: [form.round_ratio(s, n or 1, total.exponent) for s in total.integers.flat],
    )


def _spread(rounding, x, axis=None, *, ddof=0, dtype=None, keepdims=False):
    """var = (n sum(x^2) - sum(x)^2) / (n (n - ddof))."""
    runs = _runs(x, axis, keepdims)
    n, value = runs.shape[-1], exact(runs)
    first, second = _total(value), _total(value * value)
    divisor = n * (n - Fraction(ddof))
    undefined = second.nan | second.infinite | (divisor <= 0)
    scatter = np.where(undefined, 0, n * second.integers - first.integers**2)
    above, below = (divisor if divisor > 0 else Fraction(1)).as_integer_ratio()
    return _rounded(
        Exact(scatter, second.exponent, undefined, second.infinite, second.negative),
        _either(dtype, _real_type(x)),
        lambda form: [rounding(form, s * below, above, second.exponent) for s in scatter.flat],
    )


var = functools.partial(_spread, Format.round_ratio)
std = functools.partial(_spread, Format.round_root)


def norm(x, *, ord=2, axis=None, dtype=None, keepdims=False):
    value, dtype = abs(exact(_runs(x, axis, keepdims))), _either(dtype, _real_type(x))
    if ord == 1:
        return _rounded(_total(value), dtype)
    if ord == math.inf:
        return _rounded(value.summed(lambda terms: terms.max(axis=-1, initial=0)), dtype)
    return _root(_total(value * value), dtype)


def _root(value, dtype):
    return _rounded(
        value,
        dtype,
        lambda form: [form.round_root(abs(s), 1, value.exponent) for s in value.integers.flat],
    )


def vecdot(x, y, *, axis=-1, dtype=None):
    left, right = np.broadcast_arrays(np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1))
    return _rounded(_total(exact(left) * exact(right)), _either(dtype, promoted(x, y)))


dot = vecdot


def cumsum(x, axis=None, *, dtype=None):
    x, axis = (np.ravel(x), 0) if axis is None else (x, axis % np.ndim(x))
    prefixes = exact(x).summed(lambda terms: terms.cumsum(axis=axis + 1))
    return _rounded(prefixes, _either(dtype, _sum_type(x)))


# Scattered sums


def _binned(value, index, bins):
    def add_up(terms):
        totals = np.zeros((1, bins, *terms.shape[2:]), terms.dtype)
        np.add.at(totals[0], index, terms[0])
        return totals

    return value.summed(add_up)


def index_add(x, index, values, *, axis=0):
    dtype, shape = promoted(x, values), list(x.shape)
    shape[axis] = len(index)
    start = np.moveaxis(x, axis, 0)
    terms = np.moveaxis(np.broadcast_to(values, shape), axis, 0)
    result = _rounded(exact(start) + _binned(exact(terms), index, len(start)), dtype)
    untouched = np.ones(len(start), bool)
    untouched[index] = False
    result[untouched] = start[untouched]
    return np.moveaxis(result, 0, axis)


def sparse_product(shape, rows, columns, values, b, *, add=None, dtype=None):
    """A @ b + add, where A has the entry values[k] at (rows[k], columns[k]) for every k."""
    entries = exact(values.reshape(-1, *[1] * (b.ndim - 1)))
    total = _binned(entries * exact(b).rearranged(lambda part: part[:, columns]), rows, shape[0])
    operands = [values, b]
    if add is not None:
        total += exact(np.broadcast_to(add, (shape[0], *b.shape[1:])))
        operands.append(add)
    return _rounded(total, _either(dtype, promoted(*operands)))


def dense_product(a, b, *, add=None, dtype=None):
    """a @ b + add, by NumPy's shape rules."""
    x, y = exact(a), exact(b)

    def product(left, right):
        return np.array([np.matmul(left[0], right[0])], left.dtype)

    def infinite_terms(left, right):
        return product(left & x.infinite, right) | product(left, right & y.infinite)

    def by_sign(value):
        signed = ~value.zero & ~value.nan
        return signed & ~value.negative, signed & value.negative

    (x_above, x_below), (y_above, y_below) = by_sign(x), by_sign(y)
    total = _with_infinities(
        product(x.integers, y.integers),
        x.exponent + y.exponent,
        product(x.nan, np.ones_like(y.nan))
        | product(np.ones_like(x.nan), y.nan)
        | product(x.infinite, y.zero)
        | product(x.zero, y.infinite),
        infinite_terms(x_above, y_above) | infinite_terms(x_below, y_below),
        infinite_terms(x_above, y_below) | infinite_terms(x_below, y_above),
    )
    operands = [a, b]
    if add is not None:
        total += exact(np.broadcast_to(add, total.integers.shape[1:]))
        operands.append(add)
    return _rounded(total, _either(dtype, promoted(*operands)))


def matmul(a, b, *, add=None, dtype=None):
    """`a` is an array, or a SciPy sparse matrix, whose `tocoo` keeps duplicates."""
    if isinstance(a, np.ndarray):
        return dense_product(a, b, add=add, dtype=dtype)
    coo = a.tocoo()
    return sparse_product(coo.shape, coo.row, coo.col, coo.data, b, add=add, dtype=dtype)


# Elementwise functions


def _operands(*arrays):
    return map(exact, np.broadcast_arrays(*arrays))


def add(x, y, *, dtype=None):
    a, b = _operands(x, y)
    return _rounded(a + b, _either(dtype, promoted(x, y)))


def subtract(x, y, *, dtype=None):
    a, b = _operands(x, y)
    return _rounded(a + -b, _either(dtype, promoted(x, y)))


def multiply(x, y, *, dtype=None):
    a, b = _operands(x, y)
    return _rounded(a * b, _either(dtype, promoted(x, y)))


def fma(x, y, z, *, dtype=None):
    a, b, c = _operands(x, y, z)
    return _rounded(a * b + c, _either(dtype, promoted(x, y, z)))


def divide(x, y, *, dtype=None):
    a, b = _operands(x, y)
    nan = a.nan | b.nan | (a.zero & b.zero) | (a.infinite & b.infinite)
    exponent = a.exponent - b.exponent
    return _rounded(
        Exact(a.integers, exponent, nan, a.infinite | b.zero, a.negative ^ b.negative),
        _either(dtype, _real_type(x, y)),
        lambda form: [
            form.round_ratio(abs(p), abs(q), exponent) if q else 0
            for p, q in zip(a.integers.flat, b.integers.flat, strict=True)
        ],
    )


def sqrt(x, *, dtype=None):
    value = exact(x)
    value.nan = value.nan | (value.negative & ~value.zero)
    return _root(value, _either(dtype, _real_type(x)))


def fingerprint(x):
    """Format 1 for one array, element by element, as `samebits.fingerprint` documents it."""
    x = np.asarray(x)
    parts = np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    size, form = parts.dtype.itemsize, FORMATS.get(parts.dtype.name)
    patterns = parts.astype(parts.dtype.newbyteorder("=")).view(f"u{size}").ravel().tolist()
    if form:
        patterns = [form.nan if p % form.sign > form.infinity else p for p in patterns]
    header = f"samebits fingerprint 1\n{x.dtype.name} [{','.join(map(str, x.shape))}]\n"
    body = b"".join(p.to_bytes(size, "little") for p in patterns)
    return hashlib.sha256(header.encode() + body).hexdigest()
